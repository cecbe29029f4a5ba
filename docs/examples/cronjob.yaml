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
              image: registry.example/kubectl-why-stuck:v0.2.0 # see ../install.md#the-image
              env:
                - {name: PUSHGATEWAY_HOST, value: pushgateway.monitoring} # your own
                - {name: PUSHGATEWAY_PORT, value: "9091"}
              command:
                - sh
                - -c
                - |
                  metrics=$(kubectl-why_stuck -A --no-probe --no-logs -o prometheus)
                  # With 1 and 3 there is a report too.
                  case $? in 0 | 1 | 3) ;; *) exit 1 ;; esac
                  # Only a PUT replaces all earlier series, and the image has no curl.
                  length=$(printf '%s\n' "$metrics" | wc -c)
                  answer=$(printf 'PUT /metrics/job/why-stuck HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s\n' "$length" "$metrics" |
                    nc -w 60 "$PUSHGATEWAY_HOST" "$PUSHGATEWAY_PORT")
                  case $answer in HTTP/1.?\ 20?\ *) ;; *) echo "the push failed: $answer" && exit 1 ;; esac
              resources:
                requests: {cpu: 100m, memory: 128Mi}
              securityContext:
                runAsNonRoot: true
                runAsUser: 65532
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
