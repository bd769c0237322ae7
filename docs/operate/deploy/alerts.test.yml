# promtool test rules docs/operate/deploy/alerts.test.yml
# Each alert fires for the instance "bad" and not for "good".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="bad", job="herdless"}', values: 0x30}
      - {series: 'up{instance="good", job="herdless"}', values: 1x30}
    alert_rule_test:
      - alertname: HerdlessDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, job: "herdless"}
            exp_annotations: {summary: "bad does not answer scrapes."}

  - interval: 1m
    input_series:
      - {series: 'herdless_healthy{instance="bad"}', values: 0x30}
      - {series: 'herdless_healthy{instance="good"}', values: 1x29 0}
    alert_rule_test:
      - alertname: HerdlessNotServing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "A script or command is holding up bad. Try SCRIPT KILL, then SLOWLOG GET."}

  - interval: 1m
    input_series:
      - {series: 'herdless_rejected_connections_total{instance="bad"}', values: 0+1x30}
      - {series: 'herdless_rejected_connections_total{instance="good"}', values: 7x30}
    alert_rule_test:
      - alertname: HerdlessRejectsConnections
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "bad turns clients away. Check maxclients and the limit on open files."}

  - interval: 1m
    input_series:
      - {series: 'herdless_lookups_total{instance="bad", result="hit"}', values: 0+400x30}
      - {series: 'herdless_lookups_total{instance="bad", result="miss"}', values: 0+600x30}
      - {series: 'herdless_lookups_total{instance="good", result="hit"}', values: 0+900x30}
      - {series: 'herdless_lookups_total{instance="good", result="miss"}', values: 0+100x30}
    alert_rule_test:
      - alertname: HerdlessLowHitRate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "Under half of the reads on bad are hits."}

  - interval: 1m
    input_series:
      - {series: 'herdless_evicted_keys_total{instance="bad"}', values: 0+100x30}
      - {series: 'herdless_keys{instance="bad", db="0"}', values: 1000x30}
      - {series: 'herdless_evicted_keys_total{instance="good"}', values: 0+10x30}
      - {series: 'herdless_keys{instance="good", db="0"}', values: 1000x30}
    alert_rule_test:
      - alertname: HerdlessEvictsHeavily
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad evicts a quarter of its keys in 5 minutes. Raise maxmemory."}

  - interval: 1m
    input_series:
      - {series: 'herdless_unfilled_leases_total{instance="bad", cause="lapsed"}', values: 0+20x30}
      - {series: 'herdless_refreshes_total{instance="bad", cause="miss"}', values: 0+100x30}
      - {series: 'herdless_unfilled_leases_total{instance="good", cause="lapsed"}', values: 0+5x30}
      - {series: 'herdless_refreshes_total{instance="good", cause="miss"}', values: 0+100x30}
    alert_rule_test:
      - alertname: HerdlessLoadsFail
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "Over 10% of the loads on bad fail or outlast their lease."}

  - interval: 1m
    input_series:
      - {series: 'herdless_protected_reads_total{instance="bad", state="stale"}', values: 0+50x30}
      - {series: 'herdless_protected_reads_total{instance="bad", state="fresh"}', values: 0+100x30}
      - {series: 'herdless_protected_reads_total{instance="good", state="stale"}', values: 0+5x30}
      - {series: 'herdless_protected_reads_total{instance="good", state="fresh"}', values: 0+100x30}
    alert_rule_test:
      - alertname: HerdlessServesStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "Over 25% of the protected reads on bad get a stale value."}

  - interval: 1m
    input_series:
      - {series: 'herdless_lease_wait_seconds_bucket{instance="bad", le="1"}', values: 0+90x30}
      - {series: 'herdless_lease_wait_seconds_bucket{instance="bad", le="2.5"}', values: 0+100x30}
      - {series: 'herdless_lease_wait_seconds_bucket{instance="bad", le="+Inf"}', values: 0+100x30}
      - {series: 'herdless_lease_wait_seconds_bucket{instance="good", le="1"}', values: 0+100x30}
      - {series: 'herdless_lease_wait_seconds_bucket{instance="good", le="2.5"}', values: 0+100x30}
      - {series: 'herdless_lease_wait_seconds_bucket{instance="good", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - alertname: HerdlessLongWaits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "Readers on bad wait over a second for loads. XTOP lists the keys."}

  - interval: 1m
    input_series:
      - {series: 'herdless_rule_budget{instance="bad", pattern="page:*"}', values: 8x30}
      - {series: 'herdless_rule_budget_used{instance="bad", pattern="page:*"}', values: 8x30}
      - {series: 'herdless_rule_over_budget_total{instance="bad", pattern="page:*"}', values: 0+1x30}
      - {series: 'herdless_rule_budget{instance="good", pattern="page:*"}', values: 8x30}
      - {series: 'herdless_rule_budget_used{instance="good", pattern="page:*"}', values: 7x30}
      - {series: 'herdless_rule_over_budget_total{instance="good", pattern="page:*"}', values: 0+1x30}
    alert_rule_test:
      - alertname: HerdlessBudgetExhausted
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, pattern: "page:*"}
            exp_annotations: {summary: "Rule page:* on bad has had no budget to spare for 10 minutes."}

  - interval: 1m
    input_series:
      - {series: 'herdless_waiters{instance="bad"}', values: 95x30}
      - {series: 'herdless_max_waiters{instance="bad"}', values: 100x30}
      - {series: 'herdless_waiters{instance="good"}', values: 50x30}
      - {series: 'herdless_max_waiters{instance="good"}', values: 100x30}
    alert_rule_test:
      - alertname: HerdlessNearLeaseLimits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad is near max-leases or max-waiters."}

  - interval: 1m
    input_series:
      - {series: 'herdless_unconfirmed_writes_total{instance="bad"}', values: 0+1x30}
      - {series: 'herdless_unconfirmed_writes_total{instance="good"}', values: 0x28 7 7}
    alert_rule_test:
      - alertname: HerdlessWritesUnconfirmed
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "Writes on bad get NOREPLICAS. Check its replicas."}

  - interval: 1m
    input_series:
      - {series: 'herdless_primary_link_up{instance="bad"}', values: 0x30}
      - {series: 'herdless_primary_link_up{instance="good"}', values: 1x28 0 0}
    alert_rule_test:
      - alertname: HerdlessReplicaUnlinked
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad does not follow its primary. See master_link_error in INFO."}
