"""A person's three decisions, as jobs to launch from the Dagster UI."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg

from spatial_assets.layers.settings.values import parse_crs
from spatial_assets.pipeline.decisions import accepting, recalling, repairing
from spatial_assets.pipeline.decisions.subjects import ANYONE, Decided
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.errors import ConfigError, SpatialAssetsError


def _text(description: str) -> dg.Field:
    """Return a config field for text, which is blank by default so that the Launchpad lists it.

    It takes any type, because YAML would read 3857 as a number.
    """
    return dg.Field(dg.Any, default_value="", description=description)


def _flag(description: str) -> dg.Field:
    return dg.Field(bool, default_value=False, description=description)


def _accept(project: Project, layer: str, *, only: str | None, **options: Any) -> Decided:
    if only not in (None, "delivery", "recall"):
        raise ConfigError("only: give delivery or recall.")
    return accepting.accept(project, layer, only=only, **options)  # type: ignore[arg-type]


def _repair(project: Project, layer: str, *, crs: str | None, **options: Any) -> Decided:
    return repairing.repair(project, layer, crs=parse_crs(crs) if crs else None, **options)


@dataclass(frozen=True)
class _Decision:
    word: str
    decide: Callable[..., Decided]
    description: str
    fields: Mapping[str, dg.Field]


_ARRIVAL = _text("The arrival number of the delivery that you mean.")
_DECISIONS = (
    _Decision(
        "accept",
        _accept,
        "Pass a delivery or build that is right although it differs, or undo a recall.",
        {
            "arrival": _ARRIVAL,
            "version": _text(
                "The rejected build, or the version that was recalled. Put it in quotes."
            ),
            "findings": _text("Which rejection you mean, if there were several. Put it in quotes."),
            "only": _text("delivery or recall, if there are both."),
        },
    ),
    _Decision(
        "recall",
        recalling.recall,
        "Declare a published version bad, and freeze what lies below it.",
        {
            "version": _text("The bad version. Put it in quotes."),
            "since": _text("Also recall the versions from this one on. Put it in quotes."),
        },
    ),
    _Decision(
        "repair",
        _repair,
        "Say what CRS the latest delivery is really in.",
        {
            "arrival": _ARRIVAL,
            "crs": _text("What the coordinates really are, such as 3857 or EPSG:3857."),
            "swap_axes": _flag("x and y are swapped."),
            "wrap": _flag("Longitudes run from 0 to 360."),
        },
    ),
)


def decision_jobs(project: Project) -> list[dg.JobDefinition]:
    """Return the jobs that accept, recall and repair a layer."""
    return [_job(project, decision) for decision in _DECISIONS]


def _job(project: Project, decision: _Decision) -> dg.JobDefinition:
    fields = {
        "layer": _text("The layer's name in layers.yaml."),
        **decision.fields,
        "dry_run": _flag("Only show what it would do, in the run's log."),
        "who": _text("Your name, for the incident's timeline."),
        "why": _text("For the incident's timeline."),
    }

    @dg.op(name=project.named(f"record_{decision.word}"), config_schema=fields)
    def record(context: dg.OpExecutionContext) -> None:
        if context.run.parent_run_id:
            raise dg.Failure(
                "Nothing was recorded. A decision is about what was published or rejected at the "
                "time, so it is never re-executed. To make a new one, use the Launchpad.",
                allow_retries=False,
            )
        try:
            context.log.info(_decide(project.current(), decision, context.op_config))
        except (SpatialAssetsError, ValueError) as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    @dg.job(
        name=project.named(f"{decision.word}_layer"),
        description=decision.description,
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        record()

    return job


def _decide(project: Project, decision: _Decision, config: Mapping[str, Any]) -> str:
    """Make the decision that a run's config describes, and return the text for the run's log."""
    flags = {name for name, field in decision.fields.items() if field.default_value is False}
    flags.add("dry_run")
    options = {name: value if name in flags else _typed(value) for name, value in config.items()}
    layer = (options.pop("layer") or "").removeprefix("/".join([*project.config.key_prefix, ""]))
    options |= {"who": options["who"] or ANYONE, "why": options["why"] or ""}
    if arrival := options.get("arrival"):
        if not re.fullmatch(r"[0-9]{1,9}", arrival):
            raise ConfigError("arrival: give a delivery's number, such as 3.")
        options["arrival"] = int(arrival)

    lines = decision.decide(project, layer, **options).lines
    if options["dry_run"]:
        lines.append("This was a dry run, and nothing was recorded.")
    return "\n".join(lines)


def _typed(value: object) -> Any:
    """Return what a person typed as text, or None if it was left blank."""
    text = "" if value is None else str(value).strip()
    return text or None
