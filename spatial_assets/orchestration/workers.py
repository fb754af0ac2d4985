"""With a `broker`, steps run on Celery workers, which may be on other machines."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import dagster as dg

from spatial_assets.pipeline.project import Project
from spatial_assets.resources.database import is_postgres
from spatial_assets.resources.errors import ConfigError, SpatialAssetsError

_REDIS = ("redis://", "rediss://")


def require_shared_state(project: Project) -> None:
    """Refuse a project with a `broker` unless every worker can reach its state and its sources.

    Workers share no disk. Each would keep a ledger and a store of its own, and say nothing.
    """
    config = project.config
    if config.broker is None:
        return

    needs = {
        "`broker:` must be a redis:// or rediss:// URL": config.broker.startswith(_REDIS),
        "`ledger:` must be a postgresql:// URL": is_postgres(config.ledger or ""),
        "`store:` must be an s3:// URL": config.store.startswith("s3://"),
        "`archive:` must be an s3:// URL": (config.archive or "s3://").startswith("s3://"),
    } | {
        f"the source of {name} must be a URL, or an absolute path that every machine mounts": (
            "://" in layer.source or Path(layer.source).is_absolute()
        )
        for name, layer in config.sources.items()
    }

    if unmet := [need for need, is_met in needs.items() if not is_met]:
        raise ConfigError(f"broker: workers share no disk, so {'; '.join(unmet)}.")


def broker_for_worker() -> str:
    """Return the project's broker, for a Celery worker that is starting.

    Users keep a copy of deploy/dagster_celery_config.py, so that file needs nothing but this.

    Raises:
        SystemExit: The project cannot run on workers. The message says why.
    """
    try:
        project = Project.open()
        require_shared_state(project)
    except SpatialAssetsError as error:
        raise SystemExit(str(error)) from None
    if project.config.broker is None:
        raise SystemExit("A worker needs `broker:` in layers.yaml.")
    return project.config.broker


def celery_executor(broker: str) -> dg.ExecutorDefinition:
    """Return the executor that runs steps on Celery workers, through this Redis broker.

    Raises:
        ConfigError: The celery extra is not installed.
    """
    if not (find_spec("dagster_celery") and find_spec("redis")):
        raise ConfigError(
            "broker: workers need the celery extra: pip install 'spatial-assets[celery]'"
        )
    return _celery(broker)


@cache  # two projects can be merged only if they have the very same executor
def _celery(broker: str) -> dg.ExecutorDefinition:
    from dagster._core.execution.retries import RetryMode
    from dagster_celery.executor import CeleryExecutor
    from dagster_postgres import PostgresRunStorage

    # dagster-celery's own definition is not used, as its run config would show the broker's
    # password.
    @dg.executor(name="celery", requirements=dg.multiple_process_executor_requirements())
    def workers(context: dg.InitExecutorContext) -> dg.Executor:
        if not isinstance(context.instance.run_storage, PostgresRunStorage):
            # Only an error of Dagster's own kind is recorded here as the run's failure.
            raise dg.DagsterInvariantViolationError(
                "broker: workers share no disk, so Dagster's own storage must be Postgres. Set "
                "DAGSTER_HOME to a folder whose dagster.yaml says so, as deploy/dagster.yaml does."
            )
        return CeleryExecutor(RetryMode.ENABLED, broker, backend=broker)  # type: ignore[no-untyped-call]

    return workers
