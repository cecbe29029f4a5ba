# The least that --teardown needs. Whoever has it can read every Secret, run commands in Pods and delete anything, so
# narrow `delete` to the types of your targets and of the objects that have finalizers.
#
#   kubectl apply -f teardown.yaml
#   kubectl create clusterrolebinding why-stuck-teardown --clusterrole why-stuck-teardown --serviceaccount NAMESPACE:NAME
#
# It cannot fix what hangs: for that, bind fix.yaml, which adds `patch`. The plugin names the rights that a plan lacks
# before it writes anything.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: why-stuck-teardown
rules:
  # list: find what would be deleted, and its controllers. watch: see at once that a stage is done.
  # get: copy an object to the journal.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch, get, delete]
