# Prometheus alert rules for walferry. They expect a scrape job named "walferry".
groups:
  - name: walferry
    rules:
      - alert: WalferryDown
        expr: up{job="walferry"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "walferry at {{ $labels.instance }} is not running"
          description: Its slot keeps WAL on the source meanwhile. "walferry status" shows the last error.

      - alert: WalferryDisconnected
        expr: walferry_state{state="connecting"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} is neither copying nor streaming"

      - alert: WalferryWalAtRisk
        expr: walferry_safe_wal_bytes <= walferry_retained_wal_bytes / 3
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.name }} is about to lose its WAL"
          description: Raise max_slot_wal_keep_size on the source, or everything must be copied again.

      - alert: WalferryStalled
        expr: >-
          walferry_lag_bytes > 0 and changes(walferry_position_bytes[10m]) == 0
          and ignoring (state) walferry_state{state="streaming"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} is behind, and its position does not move"
          description: The log says so if it waits for a lock on the target.

      # An apply cannot see the source, so behind a dead pump its lag reads 0.
      - alert: WalferryTrailStalled
        expr: >-
          walferry_position_bytes < on (name) group_left max by (name) (walferry_position_bytes offset 10m)
          and changes(walferry_position_bytes[10m]) == 0
          and ignoring (state) walferry_state{state="streaming"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} at {{ $labels.instance }} gets nothing of what is captured"
          description: Look at the pump, and at the log of "walferry apply".

      - alert: WalferryLagging
        expr: walferry_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanizeDuration }} behind"

      - alert: WalferryRetainingWal
        expr: walferry_retained_wal_bytes > 10 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The slot of {{ $labels.name }} holds {{ $value | humanize1024 }}B of WAL"

      - alert: WalferryDiscarding
        expr: increase(walferry_conflicts_total{conflict="refused"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The target of {{ $labels.name }} refused changes, and they were discarded"
          description: '"walferry conflicts" lists them.'

      - alert: WalferryReconnecting
        expr: increase(walferry_reconnects_total[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} keeps reconnecting"
