# SPDX-License-Identifier: GPL-2.0
# For `promtool test rules`. Each rule fires for the host "ill", and never for "well".
rule_files: [../../deploy/prometheus/dmguard.rules.yml]
tests:
  - name: DmguardViolation
    interval: 1m
    input_series:
      - {series: 'dmguard_alerts_total{instance="ill"}', values: 0x9 1x9}
      - {series: 'dmguard_alerts_total{instance="well"}', values: 7x9 0x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: DmguardViolation, exp_alerts: []}
      - eval_time: 11m
        alertname: DmguardViolation
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations:
              summary: A page is mapped after its free. Run `dmguard alerts` on the host.

  - name: DmguardViolation before the first scrape, and then one on each boot
    interval: 1m
    input_series:
      - {series: 'dmguard_alerts_total{instance="ill"}', values: _x29 1x59}
      - {series: 'dmguard_last_alert_timestamp_seconds{instance="ill"}', values: _x29 1700x29 3500x29}
      # An old alert, and a gap in the scrapes.
      - {series: 'dmguard_alerts_total{instance="well"}', values: 1x9 _x19 1x59}
      - {series: 'dmguard_last_alert_timestamp_seconds{instance="well"}', values: 5x9 _x19 5x59}
      - {series: 'dmguard_last_alert_timestamp_seconds{instance="new"}', values: _x29 0x59}
    alert_rule_test:
      - eval_time: 31m
        alertname: DmguardViolation
        exp_alerts: &violation
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations:
              summary: A page is mapped after its free. Run `dmguard alerts` on the host.
      - {eval_time: 50m, alertname: DmguardViolation, exp_alerts: []}
      - {eval_time: 61m, alertname: DmguardViolation, exp_alerts: *violation}

  - name: DmguardDown
    interval: 1m
    input_series:
      - {series: 'dmguard_up{instance="ill"}', values: 0x9}
      - {series: 'dmguard_up{instance="well"}', values: 1x4 0 1x4}
    alert_rule_test:
      - {eval_time: 4m, alertname: DmguardDown, exp_alerts: []}
      - eval_time: 5m
        alertname: DmguardDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations:
              summary: dmguardd does not answer.

  - name: DmguardNotLive
    interval: 1m
    input_series:
      - {series: 'dmguard_up{instance="ill"}', values: 1x9}
      - {series: 'dmguard_up{instance="well"}', values: 0x9}
      - {series: 'dmguard_live{instance="ill"}', values: 0x9}
      - {series: 'dmguard_live{instance="well"}', values: 0x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: DmguardNotLive, exp_alerts: []}
      - eval_time: 5m
        alertname: DmguardNotLive
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations:
              summary: The monitor lacks coverage that its policy requires.

  - name: DmguardMetricsStale
    interval: 1m
    input_series:
      - {series: 'dmguard_status_timestamp_seconds{instance="ill"}', values: 0x19}
      - {series: 'dmguard_status_timestamp_seconds{instance="well"}', values: 0+60x19}
    alert_rule_test:
      - {eval_time: 10m, alertname: DmguardMetricsStale, exp_alerts: []}
      - eval_time: 11m
        alertname: DmguardMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: The metrics file is no longer being written.

  - name: DmguardMetricsGone
    interval: 1m
    input_series:
      - {series: 'dmguard_up{instance="ill"}', values: 1x4 stale}
      - {series: 'dmguard_up{instance="well"}', values: 1x19}
    alert_rule_test:
      - {eval_time: 14m, alertname: DmguardMetricsGone, exp_alerts: []}
      - eval_time: 15m
        alertname: DmguardMetricsGone
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: A host that gave dmguard's metrics gives none.

  - name: DmguardCoverageLost
    interval: 1m
    input_series:
      - {series: 'dmguard_coverage_lost{instance="ill", cause="missing_hook"}', values: 1x29}
      - {series: 'dmguard_coverage_lost{instance="well", cause="missing_hook"}', values: 1x9 stale}
    alert_rule_test:
      - {eval_time: 19m, alertname: DmguardCoverageLost, exp_alerts: []}
      - eval_time: 20m
        alertname: DmguardCoverageLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, cause: missing_hook}
            exp_annotations:
              summary: Coverage stays lost, by missing_hook.

  - name: DmguardFellBack
    interval: 1m
    input_series:
      - {series: 'dmguard_requested_strongest_mode{instance="ill", mode="block"}', values: 1x9}
      - {series: 'dmguard_requested_strongest_mode{instance="well", mode="block"}', values: 0x9}
      - {series: 'dmguard_strongest_mode{instance="ill", mode="block"}', values: 0x9}
      - {series: 'dmguard_strongest_mode{instance="well", mode="block"}', values: 0x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: DmguardFellBack, exp_alerts: []}
      - eval_time: 5m
        alertname: DmguardFellBack
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, mode: block}
            exp_annotations:
              summary: The kernel does not give block mode.

  - name: DmguardTableNearlyFull
    interval: 1m
    input_series:
      - {series: 'dmguard_table_chunks{instance="ill"}', values: 61x19}
      - {series: 'dmguard_table_chunks{instance="well"}', values: 60x19}
      - {series: 'dmguard_table_chunk_limit{instance="ill"}', values: 100x19}
      - {series: 'dmguard_table_chunk_limit{instance="well"}', values: 100x19}
    alert_rule_test:
      - {eval_time: 9m, alertname: DmguardTableNearlyFull, exp_alerts: []}
      - eval_time: 10m
        alertname: DmguardTableNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: The table of mappings is filling. Raise limits.mapped_pages.

  - name: DmguardQuarantineNearlyFull
    interval: 1m
    input_series:
      - {series: 'dmguard_quarantine_pages{instance="ill"}', values: 50x1}
      - {series: 'dmguard_quarantine_pages{instance="well"}', values: 80x1}
      - {series: 'dmguard_quarantine_kept_pages{instance="ill"}', values: 31x1}
      - {series: 'dmguard_quarantine_kept_pages{instance="well"}', values: 0x1}
      - {series: 'dmguard_quarantine_limit_pages{instance="ill"}', values: 100x1}
      - {series: 'dmguard_quarantine_limit_pages{instance="well"}', values: 100x1}
    alert_rule_test:
      - eval_time: 1m
        alertname: DmguardQuarantineNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: The quarantine is filling. When it is full, holders are killed.

  - name: DmguardRecordsLost
    interval: 1m
    input_series:
      - {series: 'dmguard_records_unwritten_total{instance="ill"}', values: 0x4 1x29}
      - {series: 'dmguard_records_unwritten_total{instance="well"}', values: 3x29}
      - {series: 'dmguard_ring_full_total{instance="ill"}', values: 0x24 1x9}
      - {series: 'dmguard_ring_full_total{instance="well"}', values: 0x29}
    alert_rule_test:
      - {eval_time: 20m, alertname: DmguardRecordsLost, exp_alerts: []}
      - eval_time: 5m
        alertname: DmguardRecordsLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: Records did not reach the alert log.
      - eval_time: 25m
        alertname: DmguardRecordsLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: Records did not reach the alert log.

  - name: DmguardShipperStalled
    interval: 1m
    input_series:
      - {series: 'dmguard_ship_failing{instance="ill", sink="siem"}', values: 1x14 0x29}
      - {series: 'dmguard_ship_lag_seconds{instance="ill", sink="siem"}', values: 0x19 700x24}
      - {series: 'dmguard_ship_failing{instance="well", sink="siem"}', values: 1x4 0x39}
      - {series: 'dmguard_ship_lag_seconds{instance="well", sink="siem"}', values: 9000x4 0x39}
    alert_rule_test:
      - eval_time: 10m
        alertname: DmguardShipperStalled
        exp_alerts: &stalled
          - exp_labels: {severity: critical, instance: ill, sink: siem}
            exp_annotations:
              summary: Records do not reach the sink siem.
      - {eval_time: 17m, alertname: DmguardShipperStalled, exp_alerts: []}
      - {eval_time: 31m, alertname: DmguardShipperStalled, exp_alerts: *stalled}

  - name: DmguardShipperGone
    interval: 1m
    input_series:
      - {series: 'dmguard_ship_timestamp_seconds{instance="ill"}', values: 0+60x4 stale}
      - {series: 'dmguard_ship_timestamp_seconds{instance="ill too"}', values: 0x29}
      - {series: 'dmguard_ship_timestamp_seconds{instance="well"}', values: 0+60x29}
    alert_rule_test:
      - {eval_time: 14m, alertname: DmguardShipperGone, exp_alerts: []}
      - eval_time: 17m
        alertname: DmguardShipperGone
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: dmguard-ship has stopped.}
          - exp_labels: {severity: critical, instance: ill too}
            exp_annotations: {summary: dmguard-ship has stopped.}

  - name: DmguardRecordsRejected
    interval: 1m
    input_series:
      - {series: 'dmguard_ship_set_aside_total{instance="ill", sink="siem"}', values: 0x14 1x9}
      - {series: 'dmguard_ship_set_aside_total{instance="ill at once", sink="siem"}', values: _x14 5x9}
      - {series: 'dmguard_ship_set_aside_total{instance="well", sink="siem"}', values: 3x24}
    alert_rule_test:
      - eval_time: 17m
        alertname: DmguardRecordsRejected
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, sink: siem}
            exp_annotations:
              summary: The sink siem rejected records, which are set aside on the host.
          - exp_labels: {severity: warning, instance: ill at once, sink: siem}
            exp_annotations:
              summary: The sink siem rejected records, which are set aside on the host.
