# Reports stuck deletions to a Prometheus Pushgateway. Needs the ClusterRole of ../rbac/preflight.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: why-stuck
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: why-stuck
  namespace: why-stuck
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: why-stuck-monitoring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: why-stuck-preflight}
subjects:
  - {kind: ServiceAccount, name: why-stuck, namespace: why-stuck}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: why-stuck
  namespace: why-stuck
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 240
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: why-stuck
          restartPolicy: Never
          containers:
            - name: why-stuck
              image: registry.example/kubectl-why-stuck:0.1.0 # your own
              env:
                - name: PUSHGATEWAY
                  value: http://pushgateway.monitoring:9091 # your own
              command:
                - sh
                - -c
                - |
                  metrics=$(kubectl-why_stuck -A --no-probe --no-logs -o prometheus)
                  # With 1 and 3 there is a report too.
                  case $? in 0 | 1 | 3) ;; *) exit 1 ;; esac
                  printf '%s\n' "$metrics" |
                    curl --fail --silent --show-error -X PUT --data-binary @- "$PUSHGATEWAY/metrics/job/why-stuck"
              resources:
                requests: {cpu: 100m, memory: 128Mi}
              securityContext:
                runAsNonRoot: true
                runAsUser: 65534
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
