# Alert rules for Prometheus. They expect Pippin's processes in a job named pippin.
groups:
  - name: pippin
    rules:
      - alert: PippinIsDown
        expr: up{job="pippin"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See its log, and start it again."

      - alert: PippinCoreIsSaturated
        expr: rate(pippin_core_busy_seconds_total[5m]) > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} is never idle. Add cores."

      - alert: PippinClusterLacksCopies
        expr: max by (deployment) (pippin_cluster_short_partitions) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions lack a copy. Run pippin cluster status, and add a node."

      - alert: PippinCheckpointsFail
        expr: >
          max by (instance) (pippin_checkpoint_age_seconds) > 900
          and sum by (instance) (increase(pippin_checkpoint_failures_total[15m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A crash of {{ $labels.instance }} would lose {{ $value }} s of writes. See its log."

      - alert: PippinClientsWaitForNodes
        expr: sum by (instance) (rate(pippin_cluster_waits_total[1m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps waiting for a memory node. Check its way to each."

      # A store that evicts is meant to fill its node. No metric says which node that is, so give
      # the processes of each deployment a label `deployment` of their own.
      - alert: PippinNodeIsNearlyFull
        expr: >
          sum by (deployment, instance) (pippin_memnode_used_bytes)
          / sum by (deployment, instance) (pippin_memnode_size_bytes) > 0.9
          unless on (deployment) rate(pippin_store_removed_keys_total{cause="eviction"}[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has handed out over 90%. See pippin inspect for what is free."

      - alert: PippinReclamationIsHeldUp
        expr: max by (instance) (pippin_store_retired_bytes / pippin_store_retired_limit_bytes) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reuse old records. Look for a suspended client."

      - alert: PippinLeasesAreLost
        expr: sum by (instance) (increase(pippin_lock_lost_leases_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost a lock that it held. Look for stalls in its log."

      - alert: PippinServerTurnsClientsAway
        expr: sum by (instance) (rate(pippin_serve_dropped_total{reason="too_many"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at its limit. Raise --max-connections."

      - alert: PippinCommandsFail
        expr: >
          sum by (instance) (rate(pippin_serve_errors_total[5m]))
          / sum by (instance) (rate(pippin_serve_commands_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers over 5% of commands with an error."

      - alert: PippinCallsFail
        expr: >
          sum by (instance) (rate(pippin_rpc_calls_total{outcome=~"failed|timed_out"}[5m]))
          / sum by (instance) (rate(pippin_rpc_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the calls of {{ $labels.instance }} fail or time out."

      - alert: PippinFileSystemIsFillingUp
        expr: predict_linear(pippin_fs_free_bytes[1h], 4 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The file system of {{ $labels.instance }} will be full within four hours."

      - alert: PippinFileSystemLostAReplica
        expr: pippin_fs_replicas < max_over_time(pippin_fs_replicas[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The chain of {{ $labels.instance }} is down to {{ $value }}. Start its agents."
