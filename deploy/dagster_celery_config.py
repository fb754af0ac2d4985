"""The workers' settings. dagster-celery imports a module of this name from PYTHONPATH.

celery --app dagster_celery.app worker --concurrency 2
"""

from spatial_assets.orchestration.workers import broker_for_worker

broker_url = result_backend = broker_for_worker()
# dagster-celery's default gives up on a broker that is away for a second.
broker_transport_options = {}
broker_connection_max_retries = None

# A fresh fork for each step gives its memory back, and reads layers.yaml as it now stands.
worker_max_tasks_per_child = 1
# A step that waited inside a busy worker would be lost with it, while other workers stood idle.
worker_prefetch_multiplier = 1
worker_disable_prefetch = True
