# For `promtool test rules`.
rule_files: [../../docs/examples/alerts.yaml]
tests:
  - name: a stuck deletion alerts after a while, and until it is gone
    interval: 1m
    input_series:
      - {series: 'why_stuck_objects{namespace="shop",cause="controller-down"}', values: 1+0x20 stale}
      - {series: 'why_stuck_objects{cause="in-use"}', values: 1+0x20 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: DeletionStuck}
      - eval_time: 16m
        alertname: DeletionStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, cause: controller-down}
            exp_annotations:
              summary: "A deletion is stuck in shop: controller-down"
              description: "To see why: kubectl why-stuck -n shop"
          - exp_labels: {severity: warning, cause: in-use}
            exp_annotations:
              summary: "A deletion is stuck: in-use"
              description: "To see why: kubectl why-stuck -A"
      - {eval_time: 22m, alertname: DeletionStuck}
  - name: a report that is repeated and never renewed alerts, and so does a lasting gap
    interval: 1m
    input_series:
      - {series: why_stuck_report_timestamp_seconds, values: 0+0x70}
      - {series: why_stuck_gaps, values: 2+0x70}
    alert_rule_test:
      - {eval_time: 20m, alertname: DeletionCheckSilent}
      - eval_time: 32m
        alertname: DeletionCheckSilent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The CronJob why-stuck has stopped reporting}
      - eval_time: 61m
        alertname: DeletionCheckIncomplete
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: Part of the cluster could not be checked for stuck deletions}
