# Explains and predicts within one namespace. It can change nothing.
#
#   kubectl apply -n NAMESPACE -f namespace.yaml
#   kubectl create rolebinding why-stuck -n NAMESPACE --role why-stuck --user NAME
#
# That is enough for ownerReferences and for PVCs in use. Operators in other namespaces, Nodes, webhooks and
# aggregated APIs cannot be read, and the report says so where they could matter. A namespace that is being deleted
# loses its Roles early.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: why-stuck
rules:
  # This includes Secrets: RBAC cannot grant their metadata alone.
  # `watch` serves --wait, which polls without it.
  # Do not add `get` here: on `*` it covers pods/exec too.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
  # In a Role, `namespaces` means this namespace alone. pods/log is not needed with --no-logs.
  - apiGroups: [""]
    resources: [namespaces, pods/log]
    verbs: [get]
