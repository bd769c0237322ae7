# Prometheus alert rules. They expect the scrape job to be named "herdless".
groups:
  - name: herdless
    rules:
      - alert: HerdlessDown
        expr: up{job="herdless"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: HerdlessNotServing
        expr: herdless_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A script or command is holding up {{ $labels.instance }}. Try SCRIPT KILL, then SLOWLOG GET."

      - alert: HerdlessRejectsConnections
        expr: increase(herdless_rejected_connections_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} turns clients away. Check maxclients and the limit on open files."

      - alert: HerdlessWritesUnconfirmed
        expr: rate(herdless_unconfirmed_writes_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Writes on {{ $labels.instance }} get NOREPLICAS. Check its replicas."

      - alert: HerdlessReplicaUnlinked
        expr: herdless_primary_link_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not follow its primary. See master_link_error in INFO."

      - alert: HerdlessLowHitRate
        expr: |
          sum without (result) (rate(herdless_lookups_total{result="hit"}[5m]))
            / (sum without (result) (rate(herdless_lookups_total[5m])) > 10) < 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Under half of the reads on {{ $labels.instance }} are hits."

      - alert: HerdlessEvictsHeavily
        expr: |
          increase(herdless_evicted_keys_total[5m]) > 0.25 * sum without (db) (herdless_keys)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} evicts a quarter of its keys in 5 minutes. Raise maxmemory."

      - alert: HerdlessLoadsFail
        expr: |
          sum without (cause) (rate(herdless_unfilled_leases_total{cause=~"failed|lapsed"}[5m]))
            / sum without (cause) (rate(herdless_refreshes_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the loads on {{ $labels.instance }} fail or outlast their lease."

      - alert: HerdlessServesStale
        expr: |
          sum without (state) (rate(herdless_protected_reads_total{state="stale"}[5m]))
            / sum without (state) (rate(herdless_protected_reads_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 25% of the protected reads on {{ $labels.instance }} get a stale value."

      - alert: HerdlessLongWaits
        expr: histogram_quantile(0.99, rate(herdless_lease_wait_seconds_bucket[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Readers on {{ $labels.instance }} wait over a second for loads. XTOP lists the keys."

      - alert: HerdlessBudgetExhausted
        expr: herdless_rule_budget_used >= herdless_rule_budget and rate(herdless_rule_over_budget_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.pattern }} on {{ $labels.instance }} has had no budget to spare for 10 minutes."

      - alert: HerdlessNearLeaseLimits
        expr: herdless_open_leases / herdless_max_leases > 0.9 or herdless_waiters / herdless_max_waiters > 0.9
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near max-leases or max-waiters."
