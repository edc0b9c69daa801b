rule_files: [../../infra/prometheus/rules.yml]
evaluation_interval: 5m
tests:
  - name: a healthy installation, with one replica down, raises nothing
    interval: 5m
    input_series:
      - {series: 'up{job="trapnet",service="writer",instance="a"}', values: 1x600}
      - {series: 'up{job="trapnet",service="writer",instance="b"}', values: 0x600}
      - {series: 'trapnet_ready{service="writer",instance="a"}', values: 1x600}
      - {series: 'trapnet_calls_total{service="gateway",code="OK"}', values: 0+100x600}
      - {series: 'trapnet_calls_total{service="gateway",code="UNAVAILABLE"}', values: 0+1x600}
      - {series: 'trapnet_uploaded_items_total{outcome="accepted"}', values: 0+100x600}
      - {series: 'trapnet_lag_seconds{stage="writer"}', values: 60x600}
      - {series: trapnet_topic_retention_seconds, values: 1209600x600}
      - {series: 'trapnet_dead_letters_total{stage="writer"}', values: 3x600}
      - {series: 'trapnet_answers_total{rank="genus"}', values: 0+80x600}
      - {series: 'trapnet_answers_total{rank="unknown"}', values: 0+20x600}
      - {series: 'trapnet_fundamentals_total{band_hz="400"}', values: 0+60x600}
      - {series: 'trapnet_fundamentals_total{band_hz="700"}', values: 0+40x600}
      - {series: 'trapnet_alert_deliveries_total{channel="email",outcome="delivered"}', values: 0+1x600}
      - {series: 'trapnet_alert_deliveries_total{channel="email",outcome="failed"}', values: 0+1x600}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 49h, exp_samples: []}

  - name: each trouble raises its alert
    interval: 5m
    input_series:
      - {series: 'up{job="trapnet",service="writer"}', values: 1x550 stale}
      - {series: 'trapnet_ready{service="writer"}', values: 1x550 stale}
      - {series: 'trapnet_calls_total{service="gateway",code="OK"}', values: 0+100x600}
      - {series: 'trapnet_calls_total{service="gateway",code="UNAVAILABLE"}', values: 0+10x600}
      - {series: 'trapnet_uploaded_items_total{outcome="accepted"}', values: 0+100x550 55000x50}
      - {series: 'trapnet_lag_seconds{stage="writer"}', values: 345600x600}
      - {series: trapnet_topic_retention_seconds, values: 1209600x600}
      - {series: 'trapnet_stage_halted{stage="features"}', values: 1x600}
      - {series: 'trapnet_dead_letters_total{stage="writer"}', values: 0x585 1x15}
      - {series: 'trapnet_answers_total{rank="genus"}', values: 0+20x600}
      - {series: 'trapnet_answers_total{rank="unknown"}', values: 0+80x600}
      - {series: 'trapnet_fundamentals_total{band_hz="400"}', values: 0+60x300 18000x300}
      - {series: 'trapnet_fundamentals_total{band_hz="700"}', values: 0+40x600}
      - {series: 'trapnet_alert_deliveries_total{channel="email",outcome="failed"}', values: 0+1x600}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 49h
        exp_samples:
          - {labels: '{alertname="TrapnetServiceDown"}', value: 1}
          - {labels: '{alertname="TrapnetUploadsFailing"}', value: 1}
          - {labels: '{alertname="TrapnetNothingArriving"}', value: 1}
          - {labels: '{alertname="TrapnetStageBehind"}', value: 1}
          - {labels: '{alertname="TrapnetLagNearsRetention"}', value: 1}
          - {labels: '{alertname="TrapnetStageHalted"}', value: 1}
          - {labels: '{alertname="TrapnetDeadLetters"}', value: 1}
          - {labels: '{alertname="TrapnetManyUnknowns"}', value: 1}
          - {labels: '{alertname="TrapnetFundamentalsDrifting"}', value: 1}
          - {labels: '{alertname="TrapnetAlertsUndelivered"}', value: 1}
