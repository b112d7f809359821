rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - name: a healthy installation raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="writ"}', values: 1x20}
      - {series: 'up{job="writ",instance="restarting"}', values: 0x20}
      - {series: writ_database_up, values: 1x20}
      - {series: 'writ_database_write_duration_seconds_bucket{le="0.01"}', values: 0+600x20}
      - {series: 'writ_database_write_duration_seconds_bucket{le="+Inf"}', values: 0+600x20}
      - {series: 'writ_call_duration_seconds_count{route="r",status="200"}', values: 0+600x20}
      - {series: 'writ_call_duration_seconds_count{route="r",status="503"}', values: 0+1x20}
      - {series: 'writ_call_duration_seconds_count{route="port",status="502"}', values: 0+600x20}
      - {series: 'writ_workers{state="ready"}', values: 3x20}
      - {series: writ_route_denials_total, values: 2x20}
      - {series: 'writ_ledger_gaps_total{tenant="t"}', values: 1x20}
      - {series: 'writ_denials_total{tenant="t"}', values: 0+5x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}
  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="writ"}', values: 0x20}
      - {series: writ_database_up, values: 0x20}
      - {series: 'writ_database_write_duration_seconds_bucket{le="1"}', values: 0+1x20}
      - {series: 'writ_database_write_duration_seconds_bucket{le="5"}', values: 0+600x20}
      - {series: 'writ_database_write_duration_seconds_bucket{le="+Inf"}', values: 0+600x20}
      - {series: 'writ_call_duration_seconds_count{route="r",status="500"}', values: 0+60x20}
      - {series: 'writ_workers{state="silent"}', values: 1x20}
      - {series: writ_route_denials_total, values: 0x15 1x5}
      - {series: 'writ_ledger_gaps_total{tenant="t"}', values: 0x15 1x5}
      - {series: 'writ_steps{state="pending",tenant="t"}', values: 1x20}
      - {series: 'writ_denials_total{tenant="t"}', values: 0+600x20}
      - {series: 'writ_calls_throttled_total{tenant="t"}', values: 0+600x20}
    promql_expr_test:
      - {expr: 'count(count by (alertname) (ALERTS{alertstate="firing"}))', eval_time: 20m, exp_samples: [{labels: "{}", value: 10}]}
