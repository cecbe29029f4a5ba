# The least that --preflight needs for a complete answer. It can change nothing.
# --release also needs get on the Secrets of the release's namespace.
#
#   kubectl apply -f preflight.yaml
#   kubectl create clusterrolebinding why-stuck-preflight --clusterrole why-stuck-preflight --serviceaccount NAMESPACE:NAME
#
# Without the right to write, the plugin can send no dry runs. It then finds a webhook that has no backend, but not
# one that would refuse the delete.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: why-stuck-preflight
rules:
  # An object of any type can block a deletion. The plugin asks only for the metadata of Secrets, but RBAC cannot
  # grant that alone: whoever has this role can read them.
  # Do not add `get` here: on `*` it covers pods/exec and nodes/proxy too.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
