"""What `run` prints: new versions as they come, and what needs a person last, where it is seen."""

from collections.abc import Iterable
from typing import Any

from spatial_assets.checks.core.report import Report
from spatial_assets.cli.shared.terminal import say
from spatial_assets.cli.status.report import Status
from spatial_assets.geo.proj.interpretation import WGS84, label
from spatial_assets.orchestration.runner import Runner
from spatial_assets.pipeline.exporting.alterations import describe
from spatial_assets.pipeline.planning import pending_renames
from spatial_assets.pipeline.project import Project
from spatial_assets.reports.facts import changes
from spatial_assets.reports.notifying.outbox import Outbox
from spatial_assets.resources.formats.artifacts.extract import Adjustments
from spatial_assets.resources.ledger import notices
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Publication, ValidationRecord, Version, now
from spatial_assets.wording import counted, listed

# The ledger treats the output of `run --quiet` as one more address, so each notice is printed once.
QUIET_OUTPUT = "run --quiet"


class RunSummary:
    """The output of one `run`. Make it before the run begins."""

    def __init__(self, project: Project) -> None:
        self._project, self._began = project, now()
        self.changed: set[str] = set()
        with project.ledger.read() as records:
            self._told_up_to = records.last_publication_id()
            self._exports = records.exports()
        self._renames = pending_renames(project)

    def tell_all(self, runner: Runner, status: Status, scope: set[str]) -> None:
        """Print what the run did, and then all that needs a person."""
        succeeded, served = runner.executed - runner.errors.keys(), status.ledger.served
        self._tell_renames()
        self.tell_publications()
        self._tell_exports()
        self._tell_alterations()
        for name, stamp in runner.stamps.items():
            if name in succeeded and stamp.passed_over:
                others = listed(stamp.passed_over)
                say(f"{name}: Took {stamp.name}, the newest match, and passed over {others}.")
        for name in sorted(succeeded.intersection(runner.lineage.own)):
            say(f"{name}: materialized.")

        self._tell_new_warnings(served[name] for name in sorted(runner.executed & served.keys()))
        self._close(status, scope, runner.errors)
        for name, stamp in runner.local_stamps(succeeded).items():
            fetched = status.ledger.progress.get(name)
            if fetched and fetched.fingerprint and stamp.fingerprint != fetched.fingerprint:
                say(f"{name}: Its source changed during this run. The next run will fetch it.")
        status.print_grid_advice(self.changed)
        for problem in Outbox.read(self._project).problems(with_untried=False):
            say(problem)

    def tell_only_news(self, runner: Runner, status: Status, scope: set[str]) -> None:
        """Print what needs a person and no quiet run has printed, and record that it is printed."""
        outbox = Outbox.read(self._project)
        news = {
            notice: concern
            for notice in outbox.notices
            if notice.layer in scope and not notice.ended_at and QUIET_OUTPUT not in notice.told
            if (concern := status.concerns.of_notice(notice))
        }
        named = {name for each in news.values() if each.incident for name in each.frozen}
        for concern in sorted(news.values(), key=lambda concern: concern.rank):
            if concern.incident or not named.intersection(concern.frozen):
                status.print_concern(concern)
                say()

        self._tell_errors(status, runner.errors)
        self._tell_alterations()
        for address in outbox.untold:
            failure = outbox.failures.get(address.id)
            if failure and failure.first_at >= self._began:
                say(str(outbox.problem_of(address)))
        if news:
            with self._project.ledger.write() as records:
                notices.mark_told(records, news, QUIET_OUTPUT)

    def _tell_renames(self) -> None:
        still_pending = pending_renames(self._project)
        for name, former in self._renames.items():
            if name not in still_pending:
                say(f"{name}: took over the versions and the history of {former}.")

    def _tell_errors(self, status: Status, errors: dict[str, str]) -> None:
        """Print the errors that no incident tells of, such as those of the user's own assets."""
        told = {(incident.layer, incident.summary) for incident in status.ledger.incidents}
        for name, problem in errors.items():
            if (name, problem) not in told:
                say(f"{name}: error. {problem}", stress="error")

    def tell_publications(self) -> None:
        """Print each publication and rollback since the last call."""
        with self._project.ledger.read() as records:
            for publication in records.publications_after(self._told_up_to):
                name, self._told_up_to = publication.layer, publication.id
                self.changed.add(name)
                version = records.version(name, publication.version)
                record = records.last_pass(version)
                report = Report.from_dict(record.report or version.report)

                verb = "rolled back" if publication.rollback else "published"
                to = " to" if publication.rollback else ""
                source = f" from {report.read_as}" if version.source_hash and report.read_as else ""
                size = counted(version.features, report.tally.noun)
                contents = ", ".join([size + source, *_particulars(report)])
                if report.changes and not publication.rollback:
                    contents += f" ({changes(report.changes)})"
                say(f"{name}: {verb}{to} version {version.version}, {contents}.", stress=verb)
                if version.source_hash and not publication.rollback:
                    _tell_notes(records, publication, report)
                self._tell_warnings(report, record)

    def _tell_new_warnings(self, served: Iterable[Version]) -> None:
        """Print the warnings of versions that this run has checked again, as after a new rule."""
        with self._project.ledger.read() as records:
            for version in (each for each in served if each.layer not in self.changed):
                record = records.last_pass(version)
                if record.checked_at >= self._began and record.quarantine and record.report:
                    say(f"{version.layer}: version {version.version} stays published.")
                    self._tell_warnings(Report.from_dict(record.report), record)

    def _tell_warnings(self, report: Report, record: ValidationRecord) -> None:
        for warning in report.warnings:
            say(f"Warning: {warning}", indent=2)
        if record.quarantine:
            place = self._project.store.shown(record.quarantine)
            which = "set aside" if report.tally.set_aside else "that break a warning rule"
            say(f"The rows {which} are in {place}.", indent=2)

    def _tell_exports(self) -> None:
        """Print the exports that this run wrote, where they are worth a remark.

        A layer's exports are printed if any is in another CRS or had to adjust something, or if
        they were written without a new version.
        """
        with self._project.ledger.read() as records:
            written = records.exports()
        for name, exports in self._project.exports.items():
            before, after = self._exports.get(name, {}), written.get(name, {})
            fresh = [
                export
                for export in exports[1:]
                if _edition(after.get(export.target))
                not in (None, _edition(before.get(export.target)))
            ]

            remarks: dict[str, list[str]] = {}
            places: dict[str, list[str]] = {}
            for export in fresh:
                entry, place = after[export.target], export.file or export.target
                places.setdefault(label(entry["crs"]), []).append(place)
                for sentence in Adjustments(entry["renamed"], entry["notes"]).sentences:
                    remarks.setdefault(sentence, []).append(place)

            if remarks or places.keys() - {WGS84} or (fresh and name not in self.changed):
                self.changed.add(name)
                told = [f"{', '.join(shown)} in {crs}" for crs, shown in places.items()]
                if not self._has_geometry(name):
                    told = [", ".join(shown) for shown in places.values()]
                say(f"{name}: wrote {'; '.join(told)}.", stress="wrote")
            for sentence, shown in remarks.items():
                is_common = len(shown) > 1 and shown in places.values()
                say(sentence if is_common else f"{', '.join(shown)}: {sentence}", indent=2)

    def _has_geometry(self, name: str) -> bool:
        with self._project.ledger.read() as records:
            served = records.snapshot([name]).served[name]
            return Report.from_dict(records.version(name, served.version).report).has_geometry

    def _tell_alterations(self) -> None:
        """Say which files and tables were not as they had been left, and where copies are kept."""
        with self._project.ledger.read() as records:
            alterations = records.alterations_since(self._began)
        for alteration in alterations:
            self.changed.add(alteration.layer)
            say(f"{alteration.layer}: {describe(alteration, self._project.store)}")

    def _close(self, status: Status, scope: set[str], errors: dict[str, str]) -> None:
        """Print the errors, the open incidents, what is waiting, and how much is up to date."""
        plan = status.plan
        self._tell_errors(status, errors)
        concerns = [concern for concern in status.concerns.all if concern.layer in scope]
        for concern in concerns:
            if self.changed or concern is not concerns[0]:
                say()
            status.print_concern(concern)
        for name in scope.intersection(plan.lineage.own, plan.check_failures):
            say(f"{name}: {plan.check_failures[name]}")

        layers = [name for name in self._project.config.layers if name in scope]
        reported = {*self.changed, *errors, *plan.frozen, *status.overdue}
        unreported = [name for name in layers if name not in reported]
        current = [name for name in unreported if plan.state(name) == "ok"]
        if waiting := [name for name in unreported if plan.obstacles[name] and name not in current]:
            say("", f"Waiting for an input: {', '.join(waiting)}.")
        for name in (name for name in layers if name in status.unions):
            if status.unions[name].not_current and name in plan.ledger.served:
                say("", f"{name}: {status.unions[name]}")
        if current:
            noun = "other layer" if len(current) < len(layers) else "layer"
            if concerns:
                say()
            say(f"{counted(len(current), noun)} up to date.")


def _tell_notes(records: Records, publication: Publication, report: Report) -> None:
    """Print where a first delivery lies, and any notes that the version before did not have."""
    name, notes = publication.layer, report.notes
    if report.whereabouts:
        notes = [f"It lies {report.whereabouts}.", *notes]
    elif notes and (before := records.latest(Publication, name, Publication.id < publication.id)):
        known = Report.from_dict(records.version(name, before.version).report).notes
        notes = [note for note in notes if note not in known]
    if notes:
        say(" ".join(notes), indent=2)


def _edition(entry: dict[str, Any] | None) -> tuple[str, str | None] | None:
    """Return the version and the settings that an export's entry in the ledger stands for."""
    return (entry["version"], entry.get("form")) if entry else None


def _particulars(report: Report) -> list[str]:
    """Return phrases on a version's parts, its match rate, and its counts of unusual rows."""
    tally = report.tally
    counts = {
        "filtered out": tally.filtered,
        "corrected": sum(each.has_changed_row and not each.is_drop for each in report.corrections),
        "repaired": report.repaired,
        "set aside": tally.set_aside,
        "without geometry": tally.without_geometry,
    }
    matched = [] if report.match_rate is None else [f"{report.match_rate:.1%} matched"]
    parts = [f"in {counted(len(report.parts), 'part')}"] if report.parts else []
    return parts + matched + [f"{count:,} {what}" for what, count in counts.items() if count]
