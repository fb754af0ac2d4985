"""The workers' settings. dagster-celery imports a module of this name from PYTHONPATH.

celery --app dagster_celery.app worker --concurrency 2
"""

import sys

from spatial_assets.orchestration.workers import require_shared_state
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.errors import SpatialAssetsError

try:
    _project = Project.open()
    require_shared_state(_project)
except SpatialAssetsError as error:
    sys.exit(str(error))
if _project.config.broker is None:
    sys.exit("A worker needs `broker:` in layers.yaml.")

broker_url = result_backend = _project.config.broker
# dagster-celery's default gives up on a broker that is away for a second.
broker_transport_options = {}
broker_connection_max_retries = None

# A fresh fork for each step gives its memory back, and reads layers.yaml as it now stands.
worker_max_tasks_per_child = 1
# A step that waited inside a busy worker would be lost with it, while other workers stood idle.
worker_prefetch_multiplier = 1
worker_disable_prefetch = True
