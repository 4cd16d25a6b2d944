# SPDX-License-Identifier: GPL-2.0
# Alerts on the metrics of `dmguard status --prometheus` and of `dmguard-ship --metrics`.
groups:
  - name: dmguard
    rules:
      # The counter does not rise for an alert that came before the first scrape after a boot.
      - alert: DmguardViolation
        expr: >
          increase(dmguard_alerts_total[10m]) > 0
          or (dmguard_last_alert_timestamp_seconds > 0
            unless dmguard_last_alert_timestamp_seconds <= max_over_time(dmguard_last_alert_timestamp_seconds[1d] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: A page is mapped after its free. Run `dmguard alerts` on the host.

      - alert: DmguardDown
        expr: dmguard_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: dmguardd does not answer.

      - alert: DmguardNotLive
        expr: dmguard_live == 0 and dmguard_up == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The monitor lacks coverage that its policy requires.

      - alert: DmguardMetricsStale
        expr: time() - dmguard_status_timestamp_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: The metrics file is no longer being written.

      - alert: DmguardMetricsGone
        expr: last_over_time(dmguard_up[6h]) unless dmguard_up
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A host that gave dmguard's metrics gives none.

      - alert: DmguardCoverageLost
        expr: dmguard_coverage_lost == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Coverage stays lost, by {{ $labels.cause }}.

      - alert: DmguardFellBack
        expr: dmguard_requested_strongest_mode == 1 and dmguard_strongest_mode == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The kernel does not give {{ $labels.mode }} mode.

      # One user can fill at most three quarters.
      - alert: DmguardTableNearlyFull
        expr: dmguard_table_chunks / dmguard_table_chunk_limit > 0.6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The table of mappings is filling. Raise limits.mapped_pages.

      - alert: DmguardQuarantineNearlyFull
        expr: (dmguard_quarantine_pages + dmguard_quarantine_kept_pages) / dmguard_quarantine_limit_pages > 0.8
        labels: {severity: warning}
        annotations:
          summary: The quarantine is filling. When it is full, holders are killed.

      - alert: DmguardRecordsLost
        expr: increase(dmguard_records_unwritten_total[10m]) > 0 or increase(dmguard_ring_full_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Records did not reach the alert log.

      - alert: DmguardShipperStalled
        expr: dmguard_ship_failing == 1 or dmguard_ship_lag_seconds > 600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Records do not reach the sink {{ $labels.sink }}.

      - alert: DmguardShipperGone
        expr: >
          time() - dmguard_ship_timestamp_seconds > 300
          or (last_over_time(dmguard_ship_timestamp_seconds[6h]) unless dmguard_ship_timestamp_seconds)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: dmguard-ship has stopped.

      - alert: DmguardRecordsRejected
        expr: >
          increase(dmguard_ship_set_aside_total[10m]) > 0
          or (dmguard_ship_set_aside_total > 0 unless last_over_time(dmguard_ship_set_aside_total[1d] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: The sink {{ $labels.sink }} rejected records, which are set aside on the host.
