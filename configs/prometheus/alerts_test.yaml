# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: all is well for an hour, and then nothing is
    interval: 1m
    input_series:
      - {series: 'up{job="loader",instance="a"}', values: 1x60 0x30}
      - {series: 'loader_database_up{instance="a"}', values: 1x60 0x30}
      - {series: 'loader_late_gaps{table="t",instance="a"}', values: 0x60 2x30}
      - {series: 'loader_late_gaps{table="t",instance="b"}', values: 0x60 2x30}
      - {series: 'loader_runs_total{table="t",status="refused"}', values: 4x60 5x30}
      - {series: 'loader_runs_total{table="t",status="failed"}', values: 0x30 1x29 1+1x30}
      - {series: 'loader_last_run_lock_seconds{table="t"}', values: 0.004x60 0.9x30}
      - {series: 'loader_outbox_oldest_seconds{destination="d"}', values: 30x60 1000x30}
      - {series: 'loader_outbox_failed{destination="d"}', values: 0x60 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 59m, exp_samples: []}
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples: [{labels: "{}", value: 8}]
    alert_rule_test:
      - alertname: LoaderDayLate
        eval_time: 80m
        exp_alerts:
          - exp_labels: {table: t, severity: critical}
            exp_annotations: {summary: "t has late days: 2; see loader status"}
