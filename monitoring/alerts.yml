# Prometheus alert rules for ringid's servers, and for applications that register its Collector.
# RingidDown expects the servers' scrape job to be named "ringid".
# A scrape of an application reaches one of its workers, so the rules drop `pid`: else `for` would start anew
# with each worker.
groups:
  - name: ringid
    interval: 10s  # with the default lease, a node is degraded for under a minute before it stops
    rules:
      - alert: RingidDown
        expr: up{job="ringid"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: >-
            Check the process, and the scraper's token.

      - alert: RingidNotReady
        expr: min without (pid) (ringid_ready) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot issue IDs."
          description: >-
            Read the cause in its log or on its status page. It recovers by itself once that is mended.

      - alert: RingidDegraded
        expr: max without (pid, state) (ringid_state{state="degraded"}) == 1
        for: 10s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} still issues IDs, but cannot renew its lease."
          description: >-
            Mend the cause that its log or status page names. Do not restart it: a new process could not get a
            lease.

      # No `for`: with the default lease, half of it is 30 seconds. A node that is ready again can have little
      # left, since it borrows after a fence.
      - alert: RingidLeaseRunningOut
        expr: >-
          max without (pid) (
            ringid_lease_left_seconds < ringid_lease_seconds / 2
            and ignoring (state) ringid_state{state=~"degraded|fallback|unavailable"} == 1
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot renew its lease, and has less than half of it left."
          description: >-
            Restore the store. Do not restart the process: a new one could not get a lease. A longer lease
            gives more time.

      - alert: RingidRenewalsFailing
        expr: max without (pid) (increase(ringid_renewal_failures_total[5m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to renew its lease."
          description: >-
            Check the store's latency and the network, and run ringid doctor.

      - alert: RingidLeaseLost
        expr: max without (pid) (increase(ringid_leases_lost_total[10m]) > 0)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost its lease and claimed another."
          description: >-
            Look for a pause or a partition longer than the lease, or a store that lost writes.

      - alert: RingidFenced
        expr: max without (pid) (increase(ringid_fences_total[10m]) > 0)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} met a fence: the store may have lost writes."
          description: >-
            This is expected after Redis restarts or fails over, and after the lease is raised. Otherwise look
            for a flush or eviction. IDs carry times ahead of the clock for a while.

      - alert: RingidClockStepped
        expr: >-
          max without (pid) (
            ringid_clock_in_doubt == 1
            or sum without (kind) (increase(ringid_clock_steps_total{kind!="small"}[10m])) > 0
          )
        labels: {severity: warning}
        annotations:
          summary: "The wall clock of {{ $labels.instance }} made a large step."
          description: >-
            Check the host's time service. If the step stays ignored, either this clock or the store's is
            wrong.

      - alert: RingidClockSkewed
        expr: max without (pid) (abs(ringid_clock_skew_seconds) > ringid_max_skew_seconds / 2)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is more than half of max_skew from the store's."
          description: >-
            Mend the time service on this host or the store's. Beyond max_skew, a process that restarts gets
            no lease.

      - alert: RingidAtCapacity
        expr: >-
          max without (pid) (
            ringid_borrowed_seconds > 0.8 * ringid_max_borrow_seconds
            or rate(ringid_waits_total[2m]) > 1
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is asked for IDs faster than its layout gives them."
          description: >-
            Add nodes, or spread the callers over them.

      - alert: RingidOnFallback
        expr: >-
          max without (pid) (
            ringid_fallback_active == 1
            or increase(ringid_fallback_ids_issued_total[5m]) > 0
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves from its fallback counter."
          description: >-
            Mend the cause that its log or status page names. These IDs are unique, but carry no time and sort
            below all others.

      - alert: RingidSegmentFetchesFailing
        expr: max without (pid) (increase(ringid_segment_fetch_failures_total[2m]) > 0)
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot fetch segments for {{ $labels.tag }}."
          description: >-
            Check the database while the IDs that are held still last.

      - alert: RingidSegmentRunningOut
        expr: >-
          max without (pid) (
            ringid_segment_ids_left <= 300 * rate(ringid_segment_ids_issued_total[5m])
            and increase(ringid_segment_fetch_failures_total[2m]) > 2
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot fetch for {{ $labels.tag }}, and holds under 5 minutes of IDs."
          description: >-
            Restore the database, or mend what the log names. Do not restart the process, which would drop the
            IDs that it holds.

      - alert: RingidRequestsFailing
        expr: >-
          sum without (error)
          (increase(ringid_errors_total{error!~"InvalidRequest|InvalidId|UnknownTag|Unauthorized"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing requests through no fault of its callers."
          description: >-
            See which error is rising in ringid_errors_total. Unavailable with no other alert may be the limit
            on connections.
