"""`recall`: declare versions bad. This records the decision, and the next step rolls back."""

from spatial_assets.pipeline.decisions.subjects import (
    Decided,
    Subject,
    recent_recalls,
    subject_of_recall,
)
from spatial_assets.pipeline.incidents import incidents
from spatial_assets.pipeline.ownership.guarding import require_right_to_decide
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import finish_if_frozen
from spatial_assets.planner.states import frozen_assets
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger import recalls
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.wording import counted, listed

MOST_LISTED_LAYERS = 100
_SAME_DELIVERY = (
    "A recall covers the delivery, whatever its corrections. If only a correction was wrong, the "
    "layer needs no recall: edit the correction instead."
)


def recall(
    project: Project,
    name: str,
    *,
    version: str | None = None,
    since: str | None = None,
    who: str,
    why: str = "",
    dry_run: bool = False,
) -> Decided:
    """Recall a version, by default the published one, or all versions from `since` to it.

    Raises:
        ConfigError: There is no such version, or none is named and there is a doubt.
    """
    require_right_to_decide(project, name)
    with project.ledger.write(dry_run=dry_run) as records:
        ledger = records.snapshot(project.lineage.up_to(name).layers)
        if name not in ledger.served:
            raise ConfigError(f"{name} has no published version to recall.")
        if version is None:
            _require_no_doubt(project, records, ledger, name, since)

        chosen = _chosen(records, ledger.served[name], version, since)
        recalled = recalls.recall(records, chosen, who, why)
        if not recalled:
            return Decided([f"{name}: version {chosen[0].version} is already recalled."], False)
        lines = _effects(project, records.snapshot(project.lineage.layers), name, recalled, dry_run)
        if any(_is_corrected_otherwise(records.version(name, each), chosen) for each in recalled):
            lines.insert(1, _SAME_DELIVERY)

    if not dry_run:
        lines[0] += incidents.tell_readers(project, name)
        incidents.sweep_frozen_layers(project, name)
        finish_if_frozen(project, name)
    return Decided(lines)


def _is_corrected_otherwise(version: Version, chosen: list[Version]) -> bool:
    """Whether a version has the delivery of a chosen version, but other corrections."""
    return any(version.has_reading_of(each) and not version.is_twin_of(each) for each in chosen)


def _chosen(
    records: Records, served: Version, version: str | None, since: str | None
) -> list[Version]:
    """Return the versions to recall, newest first."""
    name = served.layer
    last = served if version is None else records.version_named(name, version)
    if since is None:
        return [last]

    first = records.version_named(name, since)
    chosen = [each for each in records.versions(name) if not _precedes(each, first)]
    if version is not None:
        chosen = [each for each in chosen if not _precedes(last, each)]
    if not chosen:
        raise ConfigError(
            f"Version {first.version} of {name} came after {last.version}. Give the older one as "
            "`--since`, and the newer one as `--version`."
        )
    return chosen


def _precedes(one: Version, other: Version) -> bool:
    """Whether `one` was both first made and last passed before `other`.

    The two orders can differ, since an old version passes anew when it is redelivered.
    """
    return one.passed_id < other.passed_id and one.created_at < other.created_at


def _require_no_doubt(
    project: Project, records: Records, ledger: LedgerSnapshot, name: str, since: str | None
) -> None:
    """Refuse if the person may mean an earlier version, which the published version replaced."""
    served, published = ledger.served[name], ledger.published[name]
    if ledger.is_tainted(served):
        return

    recent = recent_recalls(ledger, {name, *project.lineage.above([name])})
    earlier = [each for each in recent if each.decided_at < published.published_at]
    first = None if since is None else records.version_named(name, since)
    if first and not ledger.is_tainted(first):
        return
    if first:
        doubt = f"Version {first.version} is known to be bad already."
    elif published.rollback:
        doubt = "It was restored by a rollback."
    elif earlier:
        doubt = f"It came after {earlier[0].who} recalled {earlier[0].layer} {earlier[0].subject}."
    else:
        return

    stretch = {"since": first.version} if first else {}
    command = Subject(version=served.version).command("recall", name, **stretch)
    raise ConfigError(
        f"{name} now serves version {served.version}, since {published.published_at:%Y-%m-%d %H:%M}"
        f" UTC. {doubt} So it may not be the version that you mean, and nothing was recorded.",
        f"To see the versions:      spatial-assets history {name}",
        f"To recall this one too:   {command}",
    )


def _effects(
    project: Project, ledger: LedgerSnapshot, name: str, recalled: list[str], dry_run: bool
) -> list[str]:
    """Return lines that say what the recall freezes, what is served next, and how to undo it."""
    lineage, served = project.lineage, ledger.served[name]
    frozen, below = frozen_assets(lineage, ledger), lineage.below([name])
    freezes = [each for each in lineage.order if each in below and each in frozen]
    headline = f"{name}: {'would recall' if dry_run else 'recalled'} {', '.join(recalled)}"
    if freezes:
        layers = listed(freezes, MOST_LISTED_LAYERS)
        headline += f", which freezes {counted(len(freezes), 'layer')} below it: {layers}"
    lines = [f"{headline}."]

    good = ledger.newest_good.get(name)
    if served.key not in ledger.recalled:
        lines.append(f"Version {served.version} has been published since, and is not recalled.")
        command = Subject(version=served.version).command("recall", name)
        lines.append(f"If that version is wrong too:  {command}")
    elif good and name in project.sources:
        lines.append(f"The version to go back to is {good.version}.")
    if not dry_run:
        undo = subject_of_recall(ledger, name, recalled[0]).command("accept", name)
        lines.append(f"If the recall was a mistake:  {undo}")
    return lines
