# An operator, its CRD and one of its objects in one release.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.shop.example}
spec:
  group: shop.example
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: queue-operator, namespace: shop}
rules: [{apiGroups: [shop.example], resources: [queues], verbs: [list, watch, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: queue-operator, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: queue-operator}
subjects: [{kind: ServiceAccount, name: default, namespace: shop}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: queue-operator, namespace: shop}
spec:
  selector: {matchLabels: {app: queue-operator}}
  template:
    metadata: {labels: {app: queue-operator}}
    spec: {containers: [{name: manager, image: queue-operator}]}
---
apiVersion: shop.example/v1
kind: Queue
metadata: {name: orders, namespace: shop}
