# The least that explains a stuck deletion anywhere in the cluster. It can change nothing.
#
#   kubectl apply -f explain.yaml
#   kubectl create clusterrolebinding why-stuck-explain --clusterrole why-stuck-explain --user NAME
#
# Without the right to write, the plugin can send no dry runs, so a webhook or policy is only a `likely` cause.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: why-stuck-explain
rules:
  # An object of any type can block a deletion. The plugin asks only for the metadata of Secrets, but RBAC cannot
  # grant that alone: whoever has this role can read them.
  # `watch` serves --wait, which polls without it.
  # Do not add `get` here: on `*` it covers pods/exec and nodes/proxy too.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
  # A controller's own errors. Not needed with --no-logs.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
