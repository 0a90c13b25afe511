# Prometheus rules. They expect the scrape jobs' names to begin with "deepsift". Fit the thresholds to your uploads.
groups:
  - name: deepsift
    rules:
      - alert: DeepsiftDown
        expr: up{job=~"deepsift.*"} == 0 or absent(up{job=~"deepsift.*"})
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A replica does not answer, or there is none"}
      - alert: DeepsiftNotReady
        expr: deepsift_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: The models do not load}
      - alert: DeepsiftUploadsWait
        expr: deepsift_oldest_waiting_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations: {summary: An upload has had no row for half an hour}
      - alert: DeepsiftDefers
        expr: sum by (job) (increase(deepsift_deferrals_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Storage, links or the model server keep failing"}
      - alert: DeepsiftRefuses
        expr: sum by (job) (increase(deepsift_responses_total{status=~"429|503"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The service keeps turning uploads away}
      - alert: DeepsiftEventsUnsent
        expr: max by (job) (min_over_time(deepsift_unsent_events[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The outbox does not empty}
      - alert: DeepsiftManyFail
        expr: >-
          sum by (job) (increase(deepsift_uploads_total{outcome="failed"}[1h]))
          > 10 + 0.05 * sum by (job) (increase(deepsift_uploads_total[1h]))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: More than 5% of uploads cannot be scanned}
      - alert: DeepsiftManyFlagged
        expr: >-
          sum by (job) (increase(deepsift_uploads_total{outcome="flagged"}[1h]))
          > 10 + 0.1 * sum by (job) (increase(deepsift_uploads_total[1h]))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: More than 10% of uploads are flagged}
