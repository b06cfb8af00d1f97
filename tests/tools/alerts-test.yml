# For `promtool test rules`. Job 1 is healthy, and job 2 has every fault on host c.
rule_files: [../../packaging/monitoring/alerts.yml]
tests:
  - interval: 30s
    input_series:
      - {series: 'weft_up{instance="a", job_id="1"}', values: 1x40}
      - {series: 'weft_up{instance="c", job_id="2"}', values: 0x40}
      - {series: 'weft_peer_silent_seconds{job_id="1", peer_host="a"}', values: 4x40}
      - {series: 'weft_peer_silent_seconds{job_id="2", peer_host="c"}', values: 0+30x40}
      - {series: 'weft_longest_wait_seconds{job_id="1"}', values: 0+30x40}
      - {series: 'weft_messages_total{job_id="1"}', values: 0+5x40}
      - {series: 'weft_longest_wait_seconds{job_id="2"}', values: 0+30x40}
      - {series: 'weft_messages_total{job_id="2"}', values: 5x40}
      - {series: 'weft_rail_paths{instance="a", rail="eth0", state="down"}', values: 0x40}
      - {series: 'weft_rail_paths{instance="c", rail="eth0", state="down"}', values: 2x40}
      - {series: 'weft_rail_paths{instance="c", rail="eth1", state="slow"}', values: 2x40}
      - {series: 'weft_waiting_seconds_total{instance="a", job_id="1"}', values: 0+3x40}
      - {series: 'weft_waiting_seconds_total{instance="b", job_id="1"}', values: 0+4x40}
      - {series: 'weft_waiting_seconds_total{instance="a", job_id="2"}', values: 0+20x40}
      - {series: 'weft_waiting_seconds_total{instance="b", job_id="2"}', values: 0+21x40}
      - {series: 'weft_waiting_seconds_total{instance="c", job_id="2"}', values: 0+2x40}
    promql_expr_test:
      - expr: count by (alertname, instance, job_id) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WeftProcessFrozen", instance="c", job_id="2"}', value: 1}
          - {labels: '{alertname="WeftPeerSilent", job_id="2"}', value: 1}
          - {labels: '{alertname="WeftJobHangs", job_id="2"}', value: 1}
          - {labels: '{alertname="WeftRailDown", instance="c"}', value: 1}
          - {labels: '{alertname="WeftRailSlow", instance="c"}', value: 1}
          - {labels: '{alertname="WeftHostLate", instance="c", job_id="2"}', value: 1}
