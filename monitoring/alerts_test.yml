# promtool test rules monitoring/alerts_test.yml
# In each test, `sick` must raise the alert, though not early, and `well` must not.
rule_files: [alerts.yml]
evaluation_interval: 10s
tests:
  - name: a target that stays down, not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{instance="sick",job="ringid"}', values: "1 0x9"}
      - {series: 'up{instance="well",job="ringid"}', values: "1 0 1x8"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidDown}
      - eval_time: 3m
        alertname: RingidDown
        exp_alerts:
          - exp_labels: {instance: sick, job: ringid, severity: critical}
            exp_annotations:
              summary: "sick cannot be scraped."
              description: >-
                Check the process, and the scraper's token.

  - name: a node that stays unready, not one that is starting
    interval: 1m
    input_series:
      - {series: 'ringid_ready{instance="sick"}', values: "1 0x9"}
      - {series: 'ringid_ready{instance="well"}', values: "0 1x9"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidNotReady}
      - eval_time: 2m
        alertname: RingidNotReady
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: "sick cannot issue IDs."
              description: >-
                Read the cause in its log or on its status page. It recovers by itself once that is mended.

  - name: a lease that runs down, not one that is short after a restart of the store and its fence
    interval: 1m
    input_series:
      - {series: 'ringid_lease_seconds{instance="sick"}', values: "60x3"}
      - {series: 'ringid_lease_seconds{instance="well"}', values: "60x3"}
      - {series: 'ringid_lease_left_seconds{instance="sick"}', values: "59 58 20"}
      - {series: 'ringid_lease_left_seconds{instance="well"}', values: "59 58 20"}
      - {series: 'ringid_state{instance="sick",state="degraded"}', values: "0 1 1"}
      - {series: 'ringid_state{instance="well",state="degraded"}', values: "0 1 0"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidLeaseRunningOut}
      - eval_time: 2m
        alertname: RingidLeaseRunningOut
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: "sick cannot renew its lease, and has less than half of it left."
              description: >-
                Restore the store. Do not restart the process: a new one could not get a lease. A longer lease
                gives more time.

  - name: a node that stays degraded, not one failed renewal
    interval: 10s
    input_series:
      - {series: 'ringid_state{instance="sick",state="degraded"}', values: "0 1 1 1"}
      - {series: 'ringid_state{instance="sick",state="ready"}', values: "1 0 0 0"}
      - {series: 'ringid_state{instance="well",state="degraded"}', values: "0 1 0 0"}
      - {series: 'ringid_state{instance="well",state="ready"}', values: "1 0 1 1"}
    alert_rule_test:
      - {eval_time: 10s, alertname: RingidDegraded}
      - eval_time: 20s
        alertname: RingidDegraded
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick still issues IDs, but cannot renew its lease."
              description: >-
                Mend the cause that its log or status page names. Do not restart it: a new process could not
                get a lease.

  - name: renewals that keep failing, not one bad minute
    interval: 1m
    input_series:
      - {series: 'ringid_renewal_failures_total{instance="sick"}', values: "0+1x15"}
      - {series: 'ringid_renewal_failures_total{instance="well"}', values: "0 9x14"}
    alert_rule_test:
      - {eval_time: 5m, alertname: RingidRenewalsFailing}
      - eval_time: 12m
        alertname: RingidRenewalsFailing
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick keeps failing to renew its lease."
              description: >-
                Check the store's latency and the network, and run ringid doctor.

  - name: a lease lost now, not long ago
    interval: 1m
    input_series:
      - {series: 'ringid_leases_lost_total{instance="sick"}', values: "0 0 1"}
      - {series: 'ringid_leases_lost_total{instance="well"}', values: "3x2"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidLeaseLost}
      - eval_time: 2m
        alertname: RingidLeaseLost
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick lost its lease and claimed another."
              description: >-
                Look for a pause or a partition longer than the lease, or a store that lost writes.

  - name: a new fence, not the one that a node started behind
    interval: 1m
    input_series:
      - {series: 'ringid_fences_total{instance="sick"}', values: "0 0 1"}
      - {series: 'ringid_fences_total{instance="well"}', values: "1x2"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidFenced}
      - eval_time: 2m
        alertname: RingidFenced
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick met a fence: the store may have lost writes."
              description: >-
                This is expected after Redis restarts or fails over, and after the lease is raised. Otherwise
                look for a flush or eviction. IDs carry times ahead of the clock for a while.

  - name: a large step, not small ones
    interval: 1m
    input_series:
      - {series: 'ringid_clock_steps_total{instance="sick",kind="accepted"}', values: "0 0 1"}
      - {series: 'ringid_clock_steps_total{instance="well",kind="accepted"}', values: "0x2"}
      - {series: 'ringid_clock_steps_total{instance="sick",kind="small"}', values: "0x2"}
      - {series: 'ringid_clock_steps_total{instance="well",kind="small"}', values: "0+5x2"}
      - {series: 'ringid_clock_in_doubt{instance="sick"}', values: "0x2"}
      - {series: 'ringid_clock_in_doubt{instance="well"}', values: "0x2"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidClockStepped}
      - eval_time: 2m
        alertname: RingidClockStepped
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "The wall clock of sick made a large step."
              description: >-
                Check the host's time service. If the step stays ignored, either this clock or the store's is
                wrong.

  - name: a step that stays in doubt
    interval: 1m
    input_series:
      - {series: 'ringid_clock_in_doubt{instance="sick"}', values: "0 0 1"}
      - {series: 'ringid_clock_in_doubt{instance="well"}', values: "0x2"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidClockStepped}
      - eval_time: 2m
        alertname: RingidClockStepped
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "The wall clock of sick made a large step."
              description: >-
                Check the host's time service. If the step stays ignored, either this clock or the store's is
                wrong.

  - name: a clock 3 s behind, not one 2 s ahead
    interval: 1m
    input_series:
      - {series: 'ringid_max_skew_seconds{instance="sick"}', values: "5x9"}
      - {series: 'ringid_max_skew_seconds{instance="well"}', values: "5x9"}
      - {series: 'ringid_clock_skew_seconds{instance="sick"}', values: "-3x9"}
      - {series: 'ringid_clock_skew_seconds{instance="well"}', values: "2x9"}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingidClockSkewed}
      - eval_time: 6m
        alertname: RingidClockSkewed
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "The clock of sick is more than half of max_skew from the store's."
              description: >-
                Mend the time service on this host or the store's. Beyond max_skew, a process that restarts
                gets no lease.

  - name: borrowing to the limit, not catching up after a fence
    interval: 1m
    input_series:
      - {series: 'ringid_max_borrow_seconds{instance="sick"}', values: "5x9"}
      - {series: 'ringid_max_borrow_seconds{instance="well"}', values: "5x9"}
      - {series: 'ringid_borrowed_seconds{instance="sick"}', values: "4.9x9"}
      - {series: 'ringid_borrowed_seconds{instance="well"}', values: "62 30 0x7"}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingidAtCapacity}
      - eval_time: 6m
        alertname: RingidAtCapacity
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick is asked for IDs faster than its layout gives them."
              description: >-
                Add nodes, or spread the callers over them.

  - name: many calls that wait, not a few
    interval: 1m
    input_series:
      - {series: 'ringid_waits_total{instance="sick"}', values: "0+600x9"}
      - {series: 'ringid_waits_total{instance="well"}', values: "0+5x9"}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingidAtCapacity}
      - eval_time: 8m
        alertname: RingidAtCapacity
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick is asked for IDs faster than its layout gives them."
              description: >-
                Add nodes, or spread the callers over them.

  - name: a node on its fallback
    interval: 1m
    input_series:
      - {series: 'ringid_fallback_active{instance="sick"}', values: "0 0 1"}
      - {series: 'ringid_fallback_active{instance="well"}', values: "0x2"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidOnFallback}
      - eval_time: 2m
        alertname: RingidOnFallback
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick serves from its fallback counter."
              description: >-
                Mend the cause that its log or status page names. These IDs are unique, but carry no time and
                sort below all others.

  - name: a fallback that began and ended between two scrapes
    interval: 1m
    input_series:
      - {series: 'ringid_fallback_ids_issued_total{instance="sick"}', values: "0 0 40"}
      - {series: 'ringid_fallback_ids_issued_total{instance="well"}', values: "40x2"}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingidOnFallback}
      - eval_time: 2m
        alertname: RingidOnFallback
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick serves from its fallback counter."
              description: >-
                Mend the cause that its log or status page names. These IDs are unique, but carry no time and
                sort below all others.

  - name: a database that stays down, not one that restarts
    interval: 1m
    input_series:
      - {series: 'ringid_segment_fetch_failures_total{instance="sick",tag="order"}', values: "0+60x9"}
      - {series: 'ringid_segment_fetch_failures_total{instance="well",tag="order"}', values: "0 10x8"}
    alert_rule_test:
      - {eval_time: 2m, alertname: RingidSegmentFetchesFailing}
      - eval_time: 5m
        alertname: RingidSegmentFetchesFailing
        exp_alerts:
          - exp_labels: {instance: sick, tag: order, severity: warning}
            exp_annotations:
              summary: "sick cannot fetch segments for order."
              description: >-
                Check the database while the IDs that are held still last.

  - name: an outage with a minute of IDs held, not with hours
    interval: 1m
    input_series:
      - {series: 'ringid_segment_fetch_failures_total{instance="sick",tag="order"}', values: "0x4 60"}
      - {series: 'ringid_segment_fetch_failures_total{instance="well",tag="order"}', values: "0x4 60"}
      - {series: 'ringid_segment_ids_issued_total{instance="sick",tag="order"}', values: "0+600x5"}
      - {series: 'ringid_segment_ids_issued_total{instance="well",tag="order"}', values: "0+600x5"}
      - {series: 'ringid_segment_ids_left{instance="sick",tag="order"}', values: "600x5"}
      - {series: 'ringid_segment_ids_left{instance="well",tag="order"}', values: "900000x5"}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingidSegmentRunningOut}
      - eval_time: 5m
        alertname: RingidSegmentRunningOut
        exp_alerts:
          - exp_labels: {instance: sick, tag: order, severity: critical}
            exp_annotations:
              summary: "sick cannot fetch for order, and holds under 5 minutes of IDs."
              description: >-
                Restore the database, or mend what the log names. Do not restart the process, which would drop
                the IDs that it holds.

  - name: the server's failures, not its callers' mistakes
    interval: 1m
    input_series:
      - {series: 'ringid_errors_total{instance="sick",error="Unavailable"}', values: "0+9x9"}
      - {series: 'ringid_errors_total{instance="well",error="Unavailable"}', values: "0x9"}
      - {series: 'ringid_errors_total{instance="sick",error="UnknownTag"}', values: "0x9"}
      - {series: 'ringid_errors_total{instance="well",error="UnknownTag"}', values: "0+9x9"}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingidRequestsFailing}
      - eval_time: 8m
        alertname: RingidRequestsFailing
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: "sick keeps failing requests through no fault of its callers."
              description: >-
                See which error is rising in ringid_errors_total. Unavailable with no other alert may be the
                limit on connections.

  - name: workers that answer scrapes in turn, which share an outage, or whose counts merely differ
    interval: 10s
    input_series:
      - {series: 'ringid_ready{instance="sick",pid="1"}', values: "0 stale 0 stale 0"}
      - {series: 'ringid_ready{instance="sick",pid="2"}', values: "_ 0 stale 0 stale"}
      - {series: 'ringid_fences_total{instance="well",pid="1"}', values: "0 stale 0 stale 0"}
      - {series: 'ringid_fences_total{instance="well",pid="2"}', values: "_ 3 stale 3 stale"}
    alert_rule_test:
      - {eval_time: 40s, alertname: RingidFenced}
      - eval_time: 40s
        alertname: RingidNotReady
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: "sick cannot issue IDs."
              description: >-
                Read the cause in its log or on its status page. It recovers by itself once that is mended.
