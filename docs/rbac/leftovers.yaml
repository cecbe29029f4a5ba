# The least that --leftovers needs for a complete answer, with or without --cloud-resources. It can change nothing.
#
#   kubectl apply -f leftovers.yaml
#   kubectl create clusterrolebinding why-stuck-leftovers --clusterrole why-stuck-leftovers --serviceaccount NAMESPACE:NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: why-stuck-leftovers
rules:
  # An object of any type can be left behind. The plugin asks only for the metadata of Secrets, but RBAC cannot grant
  # that alone: whoever has this role can read them.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
