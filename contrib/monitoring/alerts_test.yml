# For "promtool test rules".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'walferry_state{name="stuck",state="streaming"}', values: 1x30}
      - {series: 'walferry_position_bytes{name="stuck"}', values: 100x30}
      - {series: 'walferry_lag_bytes{name="stuck"}', values: 1+50x30}
      - {series: 'walferry_retained_wal_bytes{name="stuck"}', values: 800x30}
      - {series: 'walferry_safe_wal_bytes{name="stuck"}', values: 200x30}
      - {series: 'walferry_state{name="busy",state="streaming"}', values: 1x30}
      - {series: 'walferry_position_bytes{name="busy"}', values: 100+50x30}
      - {series: 'walferry_lag_bytes{name="busy"}', values: 10x30}
      - {series: 'walferry_retained_wal_bytes{name="busy"}', values: 100x30}
      - {series: 'walferry_safe_wal_bytes{name="busy"}', values: 900x30}
      - {series: 'walferry_state{name="trail",instance="capture",state="streaming"}', values: 1x30}
      - {series: 'walferry_position_bytes{name="trail",instance="capture"}', values: 100+50x30}
      - {series: 'walferry_state{name="trail",instance="fed",state="streaming"}', values: 1x30}
      - {series: 'walferry_position_bytes{name="trail",instance="fed"}', values: 50+50x30}
      - {series: 'walferry_state{name="trail",instance="starved",state="streaming"}', values: 1x30}
      - {series: 'walferry_position_bytes{name="trail",instance="starved"}', values: 100x30}
    promql_expr_test:
      - expr: count by (alertname, name, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WalferryStalled",name="stuck"}', value: 1}
          - {labels: '{alertname="WalferryWalAtRisk",name="stuck"}', value: 1}
          - {labels: '{alertname="WalferryTrailStalled",name="trail",instance="starved"}', value: 1}
