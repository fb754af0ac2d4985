# Dagster's instance settings. Every process has a copy, in the folder that DAGSTER_HOME names.
storage:
  postgres:
    # Spell it postgresql+psycopg2://…, since SQLAlchemy 2.1 would look for another driver.
    postgres_url:
      env: DAGSTER_POSTGRES_URL

run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1

concurrency:
  runs:
    max_concurrent_runs: 8
  # Every layer's step is in the pool spatial_assets. Keep this at or above the workers' slots.
  pools:
    granularity: op
    default_limit: 8

run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  start_timeout_seconds: 300
  cancel_timeout_seconds: 180
  # The sensors end a run whose layer lost its worker. This ends one that lost a step of your own.
  max_runtime_seconds: 21600
  # Or a step that was killed would keep its slot in the pool for ever.
  free_slots_after_run_end_seconds: 30

# Workers share no disk with the UI. What they print goes to their own output, and Dagster's
# event log, in Postgres, has every verdict and error.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# Each process's own. The default would hand workers a path of the machine that launched the run.
local_artifact_storage:
  module: dagster._core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir:
      env: DAGSTER_HOME

retention:
  sensor:
    purge_after_days:
      skipped: 2

telemetry:
  enabled: false
nux:
  enabled: false
