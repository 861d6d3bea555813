# A deployment for a work pool whose workers have pointquilt installed. Set the parameters and the schedule, then:
#   prefect work-pool create pointquilt --type process
#   prefect deploy --prefect-file deploy/prefect.yaml --all
#   prefect worker start --pool pointquilt
name: pointquilt

# The flow comes from the installed package, so there is no code to fetch.
pull: []

deployments:
  - name: survey
    description: Keeps the results in step with the survey's files.
    entrypoint: clusterlib.flows.cluster.cluster_cloud
    parameters:
      # Absolute paths or URLs: each run starts in a temporary folder.
      inputs: [/data/survey]
      output: /data/out
      # The options of `pointquilt run`, with underscores.
      settings:
        eps: 0.5m
        min_samples: 10
        exclude_classes: [2]
    schedules:
      - cron: "30 2 * * *"
        timezone: UTC
    # A run that falls due while another is going is cancelled, so none overlap and none queue.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: pointquilt
      job_variables:
        # A worker imports Prefect before pointquilt can turn its telemetry off.
        env:
          DO_NOT_TRACK: "1"
          PREFECT_SERVER_ANALYTICS_ENABLED: "false"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
