# Prometheus' alert rules for the metrics of cronjob.yaml.
groups:
  - name: why-stuck
    rules:
      - alert: DeletionStuck
        expr: why_stuck_objects > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A deletion is stuck{{ with $labels.namespace }} in {{ . }}{{ end }}: {{ $labels.cause }}"
          description: "To see why: kubectl why-stuck {{ with $labels.namespace }}-n {{ . }}{{ else }}-A{{ end }}"
      - alert: DeletionCheckIncomplete
        expr: why_stuck_gaps > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Part of the cluster could not be checked for stuck deletions
      - alert: DeletionCheckSilent
        expr: time() - why_stuck_report_timestamp_seconds > 25 * 60 or absent(why_stuck_report_timestamp_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The CronJob why-stuck has stopped reporting
