"""The planner. `run`, `status`, both sensors and each layer's step ask it what is to be done."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.observations import DagsterHistory, Observations
from spatial_assets.planner.states import FROZEN_BECAUSE, State, frozen_assets, is_mended
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import DecisionKind, IncidentKind, Outcome, Progress
from spatial_assets.resources.sources.base import MISSING, NO_ANSWER, UNREACHABLE
from spatial_assets.resources.storage.digests import digest


class Action(StrEnum):
    """The kinds of task, in the order in which a step does them."""

    ROLL_BACK = "roll back"
    FETCH = "fetch"
    VALIDATE = "validate"
    EXPORT = "write exports"
    FINISH = "finish"
    """Do only what ends every step, such as closing incidents and clearing up."""
    EXECUTE = "execute"
    """Run an asset or a check of the user's own."""


class Task(NamedTuple):
    """A piece of work that is due, with a sentence that says why."""

    action: Action
    reason: str
    makes_stale: bool = True
    """Whether the layer counts as stale until this task is done."""


@dataclass(frozen=True)
class Plan:
    """Each layer's state and the tasks that are due.

    A plan is a pure function of its fields, and is worked out only as far as it is asked.
    """

    settings: Mapping[str, Mapping[str, Any]]
    """Each layer's settings, as they stand today."""
    ledger: LedgerSnapshot
    lineage: Lineage
    seen: Observations
    timeouts_s: Mapping[str, list[float]] = field(default_factory=dict)
    """Each layer's time limits, in seconds, on the user's queries and functions.

    Editing a limit calls for no validation, but a layer that has failed is tried again.
    """
    edited_files: Callable[[str, Mapping[str, Any]], list[str]] = lambda name, settings: []
    """Given a layer and its earlier settings, returns the user's files that differ from then."""

    def state(self, layer: str) -> State:
        """Return a layer's state. Being frozen comes before any other state."""
        if layer in self.frozen:
            return self.frozen[layer]
        if self.ledger.incident(layer, IncidentKind.REJECTION):
            return State.REJECTED
        if layer not in self.ledger.served:
            return State.NEVER_BUILT
        if layer in self.check_failures:
            return State.CHECK_FAILED
        failure = self.ledger.incident(layer, IncidentKind.FAILURE)
        return State.STALE if failure or any(self._why_stale(layer)) else State.OK

    def reason(self, layer: str) -> str:
        """Return sentences that say why a layer is not `ok`, or "" if it is."""
        reasons = []
        if layer in self.frozen:
            reasons.append(self.why_frozen(layer))
        if rejection := self.ledger.incident(layer, IncidentKind.REJECTION):
            what = "delivery" if layer in self.lineage.sources else "build"
            reasons.append(f"Its latest {what} was rejected ({rejection.cause}).")
        if layer in self.check_failures:
            reasons.append(self.check_failures[layer])
        if failure := self.ledger.incident(layer, IncidentKind.FAILURE):
            reasons.append(f"Its last run failed: {failure.summary}")
        else:
            reasons.append(next(self._why_stale(layer), ""))

        if not any(reasons) and layer not in self.ledger.served:
            return next(iter(self.obstacles[layer].values()), "Nothing has been delivered yet.")
        return " ".join(filter(None, reasons))

    def recalls_behind(self, name: str) -> list[str]:
        """Return a sentence for each recall that taints this asset or a layer above it."""
        served = (self.ledger.served.get(n) for n in (name, *self.lineage.above([name])))
        keys = {key for version in served if version for key in (version.key, *version.ancestors)}
        told = (
            f"{each.layer} was recalled by {each.who} in incident {each.detail['incident']}"
            + (f": {each.why.rstrip('.')}." if each.why else ".")
            for each in self.ledger.recalls
            if f"{each.layer}@{each.subject}" in keys
        )
        return [*dict.fromkeys(told)]

    def why_frozen(self, name: str) -> str:
        """Return why a frozen layer, or a frozen asset of the user's own, is frozen."""
        return " ".join([FROZEN_BECAUSE[self.frozen[name]], *self.recalls_behind(name)])

    def gives_up_delivery(self, name: str) -> bool:
        """Whether a retired source's last delivery was rejected, and so is no longer waited on."""
        arrival, record = self.ledger.arrived.get(name), self.ledger.validated.get(name)
        if not (name in self.lineage.retired and arrival and record):
            return False
        served, decision = self.ledger.served.get(name), self.ledger.amended.get(name)
        is_served = served is not None and served.source_hash == arrival.source_hash
        is_decided = decision is not None and decision.id > record.decision_id
        is_rejected = record.arrival_id == arrival.id and record.outcome != Outcome.PASSED
        return is_rejected and not (is_served or is_decided)

    def has_been_built(self, name: str) -> bool:
        """Whether a layer has been published, or a user's own asset has been materialized."""
        return bool(self._changed_at(name))

    def tasks(self, name: str) -> list[Task]:
        """Return what can be done now for a layer, or for an asset or check of the user's own.

        Fetching, validating and executing are left out while the asset has `obstacles`.
        """
        if name in self.lineage.checks:
            return list(self._check_tasks(name))
        tasks = self._own_tasks(name) if name in self.lineage.own else self._layer_tasks(name)
        building = (Action.FETCH, Action.VALIDATE, Action.EXECUTE)
        return [task for task in tasks if not (task.action in building and self.obstacles[name])]

    @cached_property
    def due(self) -> dict[str, list[Task]]:
        """The tasks of every asset and check that has any, with assets in dependency order."""
        names = (*self.lineage.order, *self.lineage.checks)
        return {name: tasks for name in names if (tasks := self.tasks(name))}

    def cause_stamp(self, name: str) -> str:
        """Return a stamp that changes whenever trying this asset again could end differently.

        `name` may also be a check of the user's own.
        """
        asset = self.lineage.checks.get(name, name)
        earlier = *self.lineage.direct_predecessors[asset], *self.lineage.reference_layers_of(asset)
        changes = [self._changed_at(each) for each in (asset, *earlier)]
        stamp, progress = self.seen.sources.get(name), self.ledger.progress.get(name)

        causes: list[object] = [
            self.settings.get(name),
            self.ledger.last_decision_id(name),
            changes,
        ]
        causes += self.ledger.rests_on(name).values()
        causes += self.timeouts_s.get(name, ())
        causes += [n for n in earlier if n in self.ledger.served and self.ledger.served[n].damaged]
        if outputs := self.seen.outputs.get(name):
            causes += [sorted(outputs.exports), outputs.settings_stamps, outputs.catalogued]
        causes += [stamp.fingerprint if stamp else None, progress.exports if progress else None]
        return digest(causes)[:16]

    def changed_layer_rested_on(self, name: str) -> str | None:
        """Return a layer that this layer's latest validation rests on and that has changed since.

        That may be a reference layer or a neighbour. Return None if there is no such layer.
        """
        now, record = self.ledger.rests_on(name), self.ledger.validated.get(name)
        then = (record.rests_on if record else None) or {}
        return next((other for other in now if now[other] != then[other]), None)

    @cached_property
    def frozen(self) -> dict[str, State]:
        """The assets that a recall has frozen, each with its state."""
        return frozen_assets(self.lineage, self.ledger, self._dagster.built_at)

    @cached_property
    def obstacles(self) -> dict[str, dict[str, str]]:
        """For each asset, the inputs and checks that keep it from being built, with the reason."""
        lineage, unmet, found = self.lineage, self._unmet_checks, {}
        checks_above: dict[str, dict[str, str]] = {}
        for name in lineage.order:
            inputs, checks_above[name] = {}, {}
            for parent in self._needed_by(name):
                checks_above[name] |= checks_above[parent] | unmet.get(parent, {})
                if parent in self.frozen:
                    state = self.frozen[parent].replace("_", " ")
                    inputs[parent] = f"Its input {parent} is {state}."
                elif parent not in self.ledger.served and parent not in lineage.own:
                    inputs[parent] = f"Its input {parent} has no published version yet."

            for dep in lineage.deps.get(name, ()):
                inputs |= unmet.get(dep, {}) | self._awaited(dep)
            for other in lineage.reference_layers_of(name):
                is_needed = lineage.reference_layers[name][other]
                if is_needed and (other in self.frozen or other not in self.ledger.served):
                    why = "is frozen" if other in self.frozen else "has no published version yet"
                    inputs[f"{other}:reference"] = f"A rule compares it with {other}, which {why}."

            found[name] = inputs | checks_above[name]
        return found

    @cached_property
    def check_failures(self) -> dict[str, str]:
        """The assets on which a blocking check of the user's own has failed, with a message."""
        if self.seen.dagster is None:  # the checks are out of sight, so go by the incidents
            incidents = self.ledger.incidents
            return {i.layer: i.summary for i in incidents if i.kind == IncidentKind.CHECK}

        failed: dict[str, list[str]] = {}
        for check, asset in self.lineage.checks.items():
            if self._has_passed(check) is False:
                how = "raised an error" if self._dagster.evaluations[check].crashed else "failed"
                failed.setdefault(asset, []).append(f"{check} {how}")
        return {
            asset: f"Your blocking check {', '.join(checks)}, so no layer below it is built."
            for asset, checks in failed.items()
        }

    @property
    def _dagster(self) -> DagsterHistory:
        return self.seen.dagster or DagsterHistory()

    def _awaited(self, dep: str) -> dict[str, str]:
        """Return the obstacle that an asset in a layer's `deps` is to that layer, if any."""
        if dep in self.frozen:
            return {dep: f"It comes after {dep}, which is frozen."}
        if self.has_been_built(dep):
            return {}
        if dep in self.lineage.undefined:
            return {dep: f"It comes after {dep}, which nothing here defines or has materialized."}
        if dep in self.lineage.unlaunchable:
            return {}
        return {dep: f"It comes after {dep}, which has never been materialized."}

    def _needed_by(self, name: str) -> Sequence[str]:
        """Return the parents that an asset waits for.

        A partial layer needs only its published parents, unless none is published.
        """
        parents = self.lineage.parents[name]
        if name not in self.lineage.partial:
            return parents
        return [parent for parent in parents if parent in self.ledger.served] or parents

    def _changed_at(self, name: str) -> float:
        """Return when an asset was last published or materialized, or 0 if it never was."""
        if published := self.ledger.published.get(name):
            return published.published_at.timestamp()
        return self._dagster.built_at.get(name, 0)

    def _latest_of(self, names: Sequence[str]) -> float:
        return max(map(self._changed_at, names), default=0)

    def _has_passed(self, check: str) -> bool | None:
        """Whether a check has passed, or None if it has yet to see the published version."""
        asset, evaluation = self.lineage.checks[check], self._dagster.evaluations.get(check)
        if asset in self.lineage.own:  # its check may be recorded before its materialization
            return evaluation is None or evaluation.passed
        if evaluation is None or evaluation.at < self._changed_at(asset):
            return None
        return evaluation.passed

    @property
    def _unmet_checks(self) -> dict[str, dict[str, str]]:
        """For each asset, the user's checks on it that have not passed, with the reason."""
        if self.seen.dagster is None:
            advice = "To have `run` evaluate it, name its file as `definitions` in layers.yaml."
            return {
                layer: {f"{layer}:": f"A blocking check of yours failed on {layer}. {advice}"}
                for layer in self.check_failures
            }

        unmet: dict[str, dict[str, str]] = {}
        for check, asset in self.lineage.checks.items():
            if not (passed := self._has_passed(check)):
                why = "has not run on the published version" if passed is None else "failed"
                unmet.setdefault(asset, {})[check] = f"It waits, as your check {check} {why}."
        return unmet

    def _why_stale(self, layer: str) -> Iterator[str]:
        for task in self._layer_tasks(layer):
            if task.action in (Action.FETCH, Action.VALIDATE):
                yield from self.obstacles[layer].values()
            if task.makes_stale:
                yield task.reason

    def _check_tasks(self, check: str) -> Iterator[Task]:
        asset, passed = self.lineage.checks[check], self._has_passed(check)
        if asset in self.frozen or not self.has_been_built(asset):
            return
        if passed is None:
            yield Task(Action.EXECUTE, "It has not run on the published version.")
        elif not passed and (check in self.seen.asked or self._dagster.evaluations[check].crashed):
            yield Task(Action.EXECUTE, "It failed last time.")

    def _own_tasks(self, name: str) -> Iterator[Task]:
        if name in self.lineage.upstream:  # its owner decides when it runs again
            if name in self.seen.asked and not self.has_been_built(name):
                yield Task(Action.EXECUTE, "A layer comes after it.")
        elif self._latest_of(self.lineage.parents[name]) > self._changed_at(name):
            yield Task(Action.EXECUTE, "It is behind its inputs.")

    def _layer_tasks(self, name: str) -> Iterator[Task]:
        progress = self.ledger.progress.get(name) or Progress(exports={})
        if former := self.seen.renames.get(name):
            yield Task(Action.FINISH, f"It is to take over the history of {former}.")
        if name in self.lineage.sources:
            yield from self._rollback(name)
        if name in self.lineage.sources and name not in self.lineage.retired:
            yield from self._fetching(name, progress)
        if reason := self._why_validate(name):
            yield Task(Action.VALIDATE, reason)
        if reason := self._why_export(name, progress):
            yield Task(Action.EXPORT, reason)
        yield from self._finishing(name, progress)

    def _rollback(self, name: str) -> Iterator[Task]:
        served, good = self.ledger.served.get(name), self.ledger.newest_good.get(name)
        if served is None or good is None:
            return
        if served.key in self.ledger.recalled:
            yield Task(Action.ROLL_BACK, f"It is to go back to version {good.version}.")
        elif good.passed_id > served.passed_id:
            yield Task(Action.ROLL_BACK, f"The recall of version {good.version} was undone.")

    def _fetching(self, name: str, progress: Progress) -> Iterator[Task]:
        stamp, asked = self.seen.sources.get(name), name in self.seen.asked
        began = progress.began_at.timestamp() if progress.began_at else 0
        # A server that was too busy to give a stamp is not asked for a download.
        has_answered_before = progress.fingerprint not in (None, MISSING, UNREACHABLE)
        is_busy = stamp is not None and stamp.fingerprint == NO_ANSWER and has_answered_before

        if stamp and not is_busy and stamp.fingerprint != progress.fingerprint:
            gone = stamp.fingerprint in (MISSING, UNREACHABLE)
            news = f"Its source is {stamp.fingerprint}." if gone else "A delivery is waiting."
            yield Task(Action.FETCH, news)
        elif self._latest_of(self.lineage.deps.get(name, ())) > began:
            yield Task(Action.FETCH, "An asset in its `deps` has been materialized again.")
        elif progress.fetch_failed and asked:
            yield Task(Action.FETCH, "Its source could not be read.")
        elif stamp and asked and not stamp.exact:
            yield Task(Action.FETCH, "Only reading its source shows a change.", makes_stale=False)

    def _why_validate(self, name: str) -> str | None:
        """Return why the layer needs a validation, or None if it needs none."""
        ledger = self.ledger
        record, arrival = ledger.validated.get(name), ledger.arrived.get(name)
        if name in self.lineage.sources:
            is_unedited = record is not None and record.settings == self.settings[name]
            if arrival is None or (is_unedited and self.gives_up_delivery(name)):
                return None
            if record is None or record.arrival_id != arrival.id:
                return f"Arrival {arrival.number} has not been checked."
        if record is None:
            return "It has not been built."

        before, now = record.settings, self.settings[name]
        if before is None:
            return "Its settings, decisions or inputs have changed."
        if keys := sorted(key for key in {*before, *now} if before.get(key) != now.get(key)):
            return self._what_changed(name, before, keys)

        for parent in self._needed_by(name):
            served = ledger.served.get(parent)
            if served is None or served.version != (record.inputs or {}).get(parent):
                return f"Its input {parent} has another version."

        served = ledger.served.get(name)
        # If one new build has been rejected, the next waits until someone asks for it.
        is_due = served and (record.id == served.passed_id or name in self.seen.asked)
        if served and served.damaged and not arrival and is_due:
            return f"Version {served.version} is lost or damaged in the archive."
        if other := self.changed_layer_rested_on(name):
            return f"It was checked against {other}, which has changed since."

        # A recall can alter only a rejection: by changing its baseline, or by being undone.
        decisions = ledger.amended if record.outcome == Outcome.PASSED else ledger.decided
        if name in decisions and decisions[name].id > record.decision_id:
            kind = decisions[name].kind  # a person reinstates a version with `accept`
            word = DecisionKind.ACCEPT if kind == DecisionKind.REINSTATE else kind
            return f"The {word} has yet to be carried out."
        return None

    def _what_changed(self, name: str, before: Mapping[str, Any], keys: list[str]) -> str:
        """Return sentences on the settings that differ, naming the edited files for `code`."""
        files = self.edited_files(name, before) if {"code", "rules"} & {*keys} else []
        named = [f"`{key}`" for key in keys if not (files and key == "code")]
        sentences = [f"Its {', '.join(named)} changed."] if named else []
        if files:
            sentences.append(f"There is an edit in {', '.join(files)}.")
        return " ".join(sentences)

    def _why_export(self, name: str, progress: Progress) -> str | None:
        """Return why the layer's exports need writing, or None if they do not."""
        served, found = self.ledger.served.get(name), self.seen.outputs.get(name)
        if served is None or found is None or name in self.frozen:
            return None
        if served.damaged or not found.archived:
            return f"Version {served.version} is lost or damaged in the archive."

        for target, stamp in found.exports.items():
            if not progress.holds(target, served.version, stamp):
                return f"{target} does not hold version {served.version}."
            if progress.exports[target].get("form") != found.settings_stamps.get(target):
                return f"{target} was written with other settings or grids."
        if dropped := sorted(progress.exports.keys() - found.exports.keys()):
            return f"{dropped[0]} is no longer asked for."
        if found.receipt != progress.receipt:
            return "Its receipt in the store is not the one that this ledger wrote."
        return None

    def _finishing(self, name: str, progress: Progress) -> Iterator[Task]:
        """Yield the reasons to take a step even if there is no other work for it."""
        ledger, failure = self.ledger, self.ledger.incident(name, IncidentKind.FAILURE)
        is_retired = name in self.lineage.retired
        if progress.attempts:
            yield Task(Action.FINISH, "Its last run has not finished.")
        # A source that gives no stamp is tried again when it gives one.
        elif failure and (is_retired or progress.fingerprint not in (MISSING, UNREACHABLE)):
            yield Task(Action.FINISH, f"Its last run failed ({failure.cause}).")

        if ledger.incident(name, IncidentKind.REJECTION) and self.gives_up_delivery(name):
            yield Task(Action.FINISH, "It is retired, so its incident can be closed.")
        if ledger.last_decision_id(name) > (progress.decision_id or 0):
            yield Task(Action.FINISH, "The catalog has yet to show a decision.", makes_stale=False)
        # A layer that has failed is upgraded with its next retry, and retries are spaced out.
        if progress.needs_upgrade and not failure:
            yield Task(Action.FINISH, "This ledger has yet to sign its files.", makes_stale=False)
        if (outputs := self.seen.outputs.get(name)) and not outputs.catalogued:
            yield Task(Action.FINISH, "The catalog lacks it.", makes_stale=False)
        if ledger.incident(name, IncidentKind.RECALL) and is_mended(
            self.lineage, self.frozen, name
        ):
            yield Task(Action.FINISH, "Its incident can be closed.", makes_stale=False)
