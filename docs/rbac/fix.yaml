# The least that lets --fix take every kind of step. Whoever may patch any object is as good as an administrator, so
# give it to nobody else.
#
#   kubectl apply -f fix.yaml
#   kubectl create clusterrolebinding why-stuck-fix --clusterrole why-stuck-fix --user NAME
#
# With less, the plugin names the rights that a plan lacks before it writes anything.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: why-stuck-fix
rules:
  # get: copy an object to the journal. patch: finalizers, ownerReferences, replicas and webhook bypasses.
  # delete: dependents of deleted owners, finished Pods and dead APIServices. watch: see at once what has gone, without polling.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, patch, delete]
  # A Namespace's spec.finalizers.
  - apiGroups: [""]
    resources: [namespaces/finalize]
    verbs: [update]
  # For a moment, to free an object whose namespace was removed by force.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
