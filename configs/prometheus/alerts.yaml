# List this file under rule_files, and scrape the loader as the job "loader".
# Every replica reports the same figures, so each rule takes their max.
groups:
  - name: warehouse-loader
    rules:
      - alert: LoaderDown
        expr: absent(up{job="loader"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the loader answers

      - alert: LoaderCannotReachDatabase
        expr: loader_database_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read the run log; try loader check"

      - alert: LoaderDayLate
        expr: max by (table) (loader_late_gaps) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} has late days: {{ $value }}; see loader status"

      - alert: LoaderInputRefused
        expr: max by (table) (increase(loader_runs_total{status="refused"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A file for {{ $labels.table }} was refused; see loader runs --status refused"

      # One failure is tried again by itself.
      - alert: LoaderRunsFailing
        expr: max by (table) (increase(loader_runs_total{status="failed"}[1h])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Loads of {{ $labels.table }} keep failing; see loader runs --status failed"

      - alert: LoaderLockHeldLong
        expr: max by (table) (loader_last_run_lock_seconds) > 0.5
        labels: {severity: warning}
        annotations:
          summary: "The latest swap of {{ $labels.table }} kept readers waiting for over half a second"

      - alert: LoaderNotificationsStuck
        expr: max by (destination) (loader_outbox_oldest_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "Notifications to {{ $labels.destination }} have waited for over 15 minutes"

      - alert: LoaderNotificationsFailed
        expr: max by (destination) (loader_outbox_failed) > 0
        labels: {severity: warning}
        annotations:
          summary: "Notifications to {{ $labels.destination }} have failed for good; see loader resend"
