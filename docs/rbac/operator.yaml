# The least that --teardown --operator needs. Whoever has it can read and change every Secret, run commands in Pods and
# delete anything.
#
#   kubectl apply -f operator.yaml
#   kubectl create clusterrolebinding why-stuck-operator --clusterrole why-stuck-operator --user NAME
#
# If the chart has delete hooks, Helm also needs `create` and `patch` on the types of those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: why-stuck-operator
rules:
  # list: find the installation, and whoever shares a part of it. watch: see at once that a stage is done.
  # get: read Helm's record, and copy an object to the journal.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch, get, delete]
  # Helm writes the status of the uninstall into its record. Leave this out if Helm did not install the operator.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [update]
