"""One Dagster asset for each layer.

The checks run inside the asset's own step, before anything is published. A separate
`@asset_check` would run after the materialization, and only when it was selected.
"""

from collections.abc import Iterator

import dagster as dg

from checks.asset_checks import check_result, check_specs
from checks.verdicts import Check
from sensors.runs import STEP_PREFIX
from spatial_assets.advice import next_steps
from spatial_assets.config import Layer, MatchingLayer, TilesLayer, kind_of
from spatial_assets.lifecycle.refresh import Refreshed, audit, refresh
from spatial_assets.lifecycle.serving import published_files
from spatial_assets.orchestration import metadata
from spatial_assets.orchestration.listening import announce
from spatial_assets.project import Project

RESOURCE = "spatial_assets_project"
POOL = "spatial_assets"


def checks_of(layer: Layer) -> list[Check]:
    if isinstance(layer, TilesLayer):
        return [Check.COMPLETENESS]
    return [
        check
        for check in Check
        if check is not Check.MATCH_RATE or isinstance(layer, MatchingLayer)
    ]


def layer_asset(name: str, layer: Layer) -> dg.AssetsDefinition:
    key, kind = dg.AssetKey(name), kind_of(layer)
    parents = [*dict.fromkeys(layer.parents)]
    origin = f"`{kind}` of {', '.join(parents)}." if parents else "Checked on arrival."
    spec = dg.AssetSpec(
        key,
        description=layer.description or origin,
        group_name="spatial_layers",
        kinds={"pmtiles" if isinstance(layer, TilesLayer) else "parquet"},
        skippable=True,
    )

    # Dagster would name inputs and outputs after the layers, and refuses "input" or "type".
    @dg.multi_asset(
        name=STEP_PREFIX + name,
        ins={
            STEP_PREFIX + parent: dg.AssetIn(parent, dagster_type=dg.Nothing) for parent in parents
        },
        outs={"version": dg.AssetOut.from_spec(spec, dagster_type=dg.Nothing, is_required=False)},
        check_specs=check_specs(name, checks_of(layer)),
        can_subset=True,
        required_resource_keys={RESOURCE},
        pool=POOL,
    )
    def asset(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        project: Project = getattr(context.resources, RESOURCE).current()
        materializing = key in context.selected_asset_keys
        announce(name, None)
        outcome = (refresh if materializing else audit)(project, name)
        announce(name, outcome)
        for note in outcome.notes:
            context.log.info(note)
        selected = {check.name for check in context.selected_asset_check_keys}
        results = [
            result for result in _check_results(project, outcome) if result.check_name in selected
        ]
        if not (materializing and outcome.succeeded):
            yield from results
        if not outcome.succeeded:
            reason = f" ({outcome.report.reason})" if outcome.report else ""
            raise dg.Failure(
                f"{name}: {outcome.ending}{reason}. {outcome.problem}", allow_retries=False
            )
        if materializing:
            assert outcome.version is not None
            assert outcome.report is not None
            uri = str(project.store.published / published_files(project, name)[0])
            # Unchanged input repeats its version: to yield nothing would make Dagster skip a join.
            yield dg.MaterializeResult(
                asset_key=key,
                data_version=dg.DataVersion(outcome.version.version),
                metadata={
                    "outcome": str(outcome.ending),
                    "state": "ok",
                    "frozen": False,
                    **metadata.of_version(outcome.report, uri, outcome.map_png),
                },
                check_results=results,
            )

    return asset


def _check_results(project: Project, outcome: Refreshed) -> list[dg.AssetCheckResult]:
    name, report = outcome.layer, outcome.report
    if report is None:
        return []
    steps = next_steps(name, project.layer(name), report)
    return [
        check_result(name, r, metadata.of_check(r, report, outcome.map_png, steps))
        for r in report.checks
    ]
