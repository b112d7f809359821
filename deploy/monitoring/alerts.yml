# Prometheus rules. They expect the scrape job to be called writ.
groups:
  - name: writ
    rules:
      - alert: WritDown
        expr: max(up{job="writ"}) == 0 or absent(up{job="writ"})
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No replica answers, so no step opens and sandboxes' traffic stalls."}
      - alert: WritDatabaseDown
        expr: writ_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot read the database, so it grants nothing."}
      - alert: WritDatabaseSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(writ_database_write_duration_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Writes take over a second. Sandboxes stall once they take a third of the lease."}
      - alert: WritCallsFail
        expr: sum(rate(writ_call_duration_seconds_count{status=~"5..",route!="port"}[5m])) > 0.05 * sum(rate(writ_call_duration_seconds_count{route!="port"}[5m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of calls fail. The log says why."}
      - alert: WritWorkerSilent
        expr: max(writ_workers{state=~"silent|lost"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A worker has no lease. Bring it back, or remove it."}
      - alert: WritRouteDenied
        expr: sum(increase(writ_route_denials_total[10m])) > 0
        labels: {severity: critical}
        annotations: {summary: "A worker or a host could not verify a grant, or a sandbox's processes. Check clocks and the worker's log."}
      - alert: WritLedgerGap
        expr: sum by (tenant) (increase(writ_ledger_gaps_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A ledger of {{ $labels.tenant }} may lack uses and denials."}
      - alert: WritApprovalWaits
        expr: max by (tenant) (writ_steps{state="pending"}) > 0
        for: 3m
        labels: {severity: warning}
        annotations: {summary: "Escalations of {{ $labels.tenant }} have been waiting for three minutes."}
      - alert: WritManyDenials
        expr: sum by (tenant) (rate(writ_denials_total[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Agents of {{ $labels.tenant }} keep trying what they were not granted."}
      - alert: WritTenantThrottled
        expr: sum by (tenant) (rate(writ_calls_throttled_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.tenant }} is at its rate limit, or overloads the database."}
