"""A person's three decisions, as jobs to launch from the Dagster UI."""

from collections.abc import Callable
from typing import Any

import dagster as dg
from pydantic import Field

from resources.errors import SpatialAssetsError
from sensors.graph import RESOURCE
from spatial_assets.lifecycle import decisions, repairs
from spatial_assets.project import Project
from spatial_assets.values import parse_crs


class DecisionConfig(dg.Config):
    layer: str
    who: str = Field(
        "someone in the Dagster UI", description="Your name, for the incident's timeline."
    )
    why: str = ""

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"layer"})


class AcceptConfig(DecisionConfig):
    only: str | None = Field(
        None, pattern="^(delivery|recall)$", description="delivery or recall, if there are both."
    )


class RecallConfig(DecisionConfig):
    since: str | None = Field(None, description="Also recall every version from this one on.")


class RepairConfig(DecisionConfig):
    crs: str | None = Field(None, description="What the coordinates really are, such as EPSG:3857.")
    swap_axes: bool = False
    wrap: bool = Field(False, description="Longitudes run from 0 to 360.")


def _decide(context: dg.OpExecutionContext, decide: Callable[[Project], str]) -> None:
    if context.run.parent_run_id:
        raise dg.Failure(
            "Nothing was recorded. A decision is about what was published or rejected at the time, "
            "so it is never re-executed. To make a new one, launch the job from the Launchpad.",
            allow_retries=False,
        )
    try:
        context.log.info(decide(getattr(context.resources, RESOURCE).current()))
    except (SpatialAssetsError, ValueError) as error:
        raise dg.Failure(str(error), allow_retries=False) from None


@dg.op(required_resource_keys={RESOURCE})
def record_accept(context: dg.OpExecutionContext, config: AcceptConfig) -> None:
    _decide(context, lambda project: decisions.accept(project, config.layer, **config.options()))


@dg.op(required_resource_keys={RESOURCE})
def record_recall(context: dg.OpExecutionContext, config: RecallConfig) -> None:
    _decide(context, lambda project: decisions.recall(project, config.layer, **config.options()))


@dg.op(required_resource_keys={RESOURCE})
def record_repair(context: dg.OpExecutionContext, config: RepairConfig) -> None:
    def repair(project: Project) -> str:
        crs = parse_crs(config.crs) if config.crs else None
        options: dict[str, Any] = config.options() | {"crs": crs}
        return repairs.repair(project, config.layer, **options)

    _decide(context, repair)


def _job(name: str, op: dg.OpDefinition, description: str) -> dg.JobDefinition:
    @dg.job(name=name, description=description, executor_def=dg.in_process_executor)
    def job() -> None:
        op()

    return job


def decision_jobs() -> list[dg.JobDefinition]:
    return [
        _job(
            "accept_layer",
            record_accept,
            "Pass a delivery or build that is right although it differs, or undo a recall.",
        ),
        _job(
            "recall_layer",
            record_recall,
            "Declare a published version bad, and freeze what lies below it.",
        ),
        _job("repair_layer", record_repair, "Say what CRS the latest delivery is really in."),
    ]
