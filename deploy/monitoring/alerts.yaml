# Prometheus rules. With several installations in one Prometheus, add your own label to each `by`.
groups:
  - name: personrec
    rules:
      - alert: PersonrecDown
        expr: absent(personrec_queued_photos)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No metrics come from serve. Check that it is running and that it is scraped.
      - alert: PersonrecStalled
        expr: |
          sum(personrec_lag_events) > 0
          unless sum(rate(personrec_events_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Events are waiting and none is being finished. The log names the store, broker or extractor at fault.
      - alert: PersonrecFallingBehind
        expr: sum(personrec_lag_events) / (sum(rate(personrec_events_total[15m])) > 0) > 900
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The backlog is over 15 minutes of work. Allow more extractors if photos are queued, or else more shards.
      - alert: PersonrecNoExtractor
        expr: sum(personrec_queued_photos) > 0 and sum(personrec_extractors{state="ready"}) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Photos are waiting and no extractor has started. Check that a worker with its cores and GPU can be had.
      - alert: PersonrecExtractorsCrashing
        expr: sum(increase(personrec_extractor_crashes_total[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Extractors keep being lost. Check the workers' memory, and dead letters of the reason worker_crash.
      - alert: PersonrecFaults
        expr: sum by (kind) (rate(personrec_faults_total{kind!="bug"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} keeps failing. Work is retried, and nothing is lost meanwhile.
      # The series begins with the first fault, which increase() alone would miss.
      - alert: PersonrecBug
        expr: |
          increase(personrec_faults_total{kind="bug"}[15m]) > 0
          or (personrec_faults_total{kind="bug"} unless personrec_faults_total{kind="bug"} offset 15m)
        labels: {severity: warning}
        annotations:
          summary: A shard met an unexpected error. Its traceback is in the log.
      - alert: PersonrecDeadLetters
        expr: |
          sum by (reason) (rate(personrec_dead_letters_total[15m]))
          / scalar(sum(rate(personrec_events_total[15m]))) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of events end as dead letters of the reason {{ $labels.reason }}.
      - alert: PersonrecSuggestionsRejected
        expr: |
          sum(increase(personrec_suggestions_reviewed_total{outcome="rejected"}[6h]))
          / (sum(increase(personrec_suggestions_reviewed_total[6h])) > 200) > 0.2
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Users reject over 20% of the suggestions that they judge. Consider a higher --target-precision.
  - name: personrec-bridge
    rules:
      - alert: PersonrecBridgeDown
        expr: absent(personrec_bridge_faults_total) and on () count(last_over_time(personrec_bridge_faults_total[1d]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The bridge ran within the last day, and no metrics come from it now.
      - alert: PersonrecBridgeFaults
        expr: sum(rate(personrec_bridge_faults_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The bridge cannot read from or write to Kafka. Its log has the cause.
      - alert: PersonrecBridgeFallingBehind
        expr: sum(personrec_bridge_lag_messages) / (sum(rate(personrec_bridge_messages_total[15m])) > 0) > 900
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The bridge's backlog is over 15 minutes of work. Run more copies, up to one for each partition.
      - alert: PersonrecBridgeDeadLetters
        expr: |
          sum by (reason) (rate(personrec_bridge_dead_letters_total[15m]))
          / scalar(sum(rate(personrec_bridge_messages_total[15m]))) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the platform's messages cannot be mapped ({{ $labels.reason }}). Check the pattern or the mapping.
