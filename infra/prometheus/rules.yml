# Each alert has an entry of the same name in docs/runbook.md.
groups:
  - name: trapnet
    rules:
      - alert: TrapnetServiceDown
        expr: >-
          max by (service) (max_over_time(up{job="trapnet"}[1d]))
          unless on (service) (trapnet_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} is ready."

      - alert: TrapnetUploadsFailing
        expr: >-
          sum(rate(trapnet_calls_total{service="gateway", code=~"UNAVAILABLE|RESOURCE_EXHAUSTED|INTERNAL"}[10m]))
          / sum(rate(trapnet_calls_total{service="gateway"}[10m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The gateway is turning away uploads, so traps must hold their data.

      - alert: TrapnetNothingArriving
        expr: >-
          sum(increase(trapnet_uploaded_items_total{outcome="accepted"}[90m])) == 0
          and sum(increase(trapnet_uploaded_items_total{outcome="accepted"}[1d])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No trap has been heard from for 90 minutes.

      - alert: TrapnetStageBehind
        expr: max by (stage) (trapnet_lag_seconds) >= 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stage }} stage is over 15 minutes behind."

      - alert: TrapnetLagNearsRetention
        expr: max by (stage) (trapnet_lag_seconds) >= scalar(min(trapnet_topic_retention_seconds)) / 4
        labels: {severity: critical}
        annotations:
          summary: "Kafka will delete messages that the {{ $labels.stage }} stage has not read."

      - alert: TrapnetStageHalted
        expr: max by (stage) (trapnet_stage_halted) == 1
        labels: {severity: critical}
        annotations:
          summary: "A flood of dead letters stopped the {{ $labels.stage }} stage."

      - alert: TrapnetDeadLetters
        expr: sum by (stage) (increase(trapnet_dead_letters_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stage }} stage set items aside. They are in no count."

      - alert: TrapnetManyUnknowns
        expr: >-
          sum(increase(trapnet_answers_total{rank=~"unknown|none"}[6h])) / sum(increase(trapnet_answers_total[6h])) > 0.5
          and sum(increase(trapnet_answers_total[6h])) > 200
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over half of the flights get no answer, so counts run low.

      # Half the summed difference between the shares of each band: 0 for the same mix, 1 for no overlap.
      - alert: TrapnetFundamentalsDrifting
        expr: >-
          sum(abs(
            sum by (band_hz) (increase(trapnet_fundamentals_total[1d]))
              / scalar(sum(increase(trapnet_fundamentals_total[1d])))
            - sum by (band_hz) (increase(trapnet_fundamentals_total[7d] offset 1d))
              / scalar(sum(increase(trapnet_fundamentals_total[7d] offset 1d)))
          )) / 2 > 0.3
          and sum(increase(trapnet_fundamentals_total[1d])) > 500
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The last day's wingbeat frequencies differ from those of the week before.

      - alert: TrapnetAlertsUndelivered
        expr: >-
          sum by (channel) (increase(trapnet_alert_deliveries_total{outcome!="delivered"}[1h])) > 0
          unless sum by (channel) (increase(trapnet_alert_deliveries_total{outcome="delivered"}[1h])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Surveillance alerts are not getting out by {{ $labels.channel }}."
