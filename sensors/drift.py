"""The drift sensor: whatever a decision, a recall or a new version has left behind is rebuilt."""

from collections.abc import Callable, Mapping

import dagster as dg

from checks.asset_checks import CURRENCY, currency_result
from resources.digests import digest
from resources.ledger.ledger import Ledger
from resources.ledger.tables import IncidentKind
from sensors import graph
from sensors.currency import Currency
from sensors.launching import Tick, Watch
from sensors.plan import Plan
from sensors.states import FROZEN_BECAUSE


def drift_sensor(
    watch: Callable[[], Watch], target: dg.AssetSelection, interval_s: int
) -> dg.SensorDefinition:
    @dg.sensor(
        name="drift_sensor",
        asset_selection=target,
        minimum_interval_seconds=interval_s,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Rebuilds exactly what an incident, a decision or a new version affects.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        tick = Tick(context, watch())
        plan = tick.plan()  # with no sources' stamps: deliveries are the other sensor's
        record_check_failures(tick.watch.ledger, plan)
        events = freezing_events(tick.watch.ledger, plan, tick.cursor.get("frozen", {}))
        tick.cursor["frozen"] = plan.frozen
        currency, shown = tick.watch.currency(plan), tick.cursor.get("currency", {})
        # With its version, since each build reports too.
        told = {n: digest([str(each), plan.ledger.stage(n)])[:16] for n, each in currency.items()}
        tick.cursor["currency"] = told
        news = {name: currency[name] for name in told if told[name] != shown.get(name)}
        return tick.launch("drift", plan, plan.due, [*events, *currency_events(news)])

    return sensor


def record_check_failures(ledger: Ledger, plan: Plan) -> None:
    """As incidents, for the alerts and for whoever cannot see the user's definitions."""
    for layer in plan.lineage.layers:
        incident = plan.ledger.incident(layer, IncidentKind.CHECK)
        failure = plan.check_failures.get(layer)
        pending = incident and any(
            c in plan.due for c, a in plan.lineage.checks.items() if a == layer
        )
        if failure and (incident is None or incident.summary != failure):
            with ledger.write() as records:
                records.report_incident(layer, IncidentKind.CHECK, "own_check", failure)
        elif incident and not failure and not pending:
            with ledger.write() as records:
                records.close(layer, IncidentKind.CHECK, "no blocking check of yours fails now")


def currency_events(currency: Mapping[str, Currency]) -> list[dg.AssetCheckEvaluation]:
    results = (
        (graph.key_of(name), currency_result(graph.key_of(name), str(each), passed=not each.behind))
        for name, each in currency.items()
    )
    return [
        dg.AssetCheckEvaluation(key, CURRENCY, r.passed, r.metadata, severity=r.severity)
        for key, r in results
    ]


def freezing_events(
    ledger: Ledger, plan: Plan, shown: Mapping[str, str]
) -> list[dg.AssetObservation]:
    """Put each freezing and unfreezing since `shown` on its asset in the UI."""
    changed = [name for name in plan.lineage.parents if plan.frozen.get(name) != shown.get(name)]
    if not changed:
        return []
    with ledger.read() as records:
        assessments = records.assessments(plan.ledger.incidents)
    events = []
    for name in changed:
        meaning, facts = "No longer frozen.", {"state": "unfrozen", "frozen": False, "sweep": ""}
        if state := plan.frozen.get(name):
            meaning = f"Frozen ({state}). {FROZEN_BECAUSE[state]} Do not use it."
            facts = {"state": str(state), "frozen": True, "sweep": assessments.get(name, "")}
        events.append(dg.AssetObservation(graph.key_of(name), meaning, metadata=facts))  # type: ignore[arg-type]
    return events
