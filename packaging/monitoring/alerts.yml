# Prometheus alert rules for `weft stats --listen`. Each is a reason to run `weft why`.
groups:
  - name: weft
    rules:
      - alert: WeftProcessFrozen
        expr: weft_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            Rank {{ $labels.rank }} of job {{ $labels.job_id }} on {{ $labels.instance }} does not
            answer

      - alert: WeftPeerSilent
        expr: max by (job_id, peer_host) (weft_peer_silent_seconds) > 30
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.peer_host }} answers no pings from job {{ $labels.job_id }}"

      - alert: WeftJobHangs
        expr: >-
          max by (job_id) (weft_longest_wait_seconds) > 300
          and sum by (job_id) (rate(weft_messages_total[2m])) == 0
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.job_id }} has waited for 5 minutes, and no message has moved"

      # A bad rail shows at each of its peers too. The host with the highest value has the fault.
      - alert: WeftRailDown
        expr: sum by (instance, rail) (weft_rail_paths{state="down"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} has {{ $value }} paths down"

      - alert: WeftRailSlow
        expr: sum by (instance, rail) (weft_rail_paths{state="slow"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} has {{ $value }} slow paths"

      # By host, since a rank that only sends waits inside its host, where Weft does not see it.
      - alert: WeftHostLate
        expr: >-
          max by (job_id, instance) (rate(weft_waiting_seconds_total[5m])) + 0.2
          < on (job_id) group_left
          quantile by (job_id) (0.5, max by (job_id, instance) (rate(weft_waiting_seconds_total[5m])))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} waits far less than the rest of job {{ $labels.job_id }}"
