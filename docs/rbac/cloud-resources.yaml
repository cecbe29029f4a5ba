# The least that --teardown --cloud-resources needs. Whoever has it can read every Secret, run commands in Pods, delete
# anything, and change what Argo CD and Flux deploy. To only list those resources, bind leftovers.yaml.
#
#   kubectl apply -f cloud-resources.yaml
#   kubectl create clusterrolebinding why-stuck-cloud-resources --clusterrole why-stuck-cloud-resources \
#     --serviceaccount NAMESPACE:NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: why-stuck-cloud-resources
rules:
  # As in teardown.yaml.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch, get, delete]
  # Stop what would apply the deleted objects again.
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets]
    verbs: [patch]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [patch]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [patch]
