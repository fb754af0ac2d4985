"""Make the published file and every export hold the version that the ledger names."""

from pathlib import PurePosixPath

from checks.core.report import Report
from resources.exports.base import Content
from resources.formats.extract import Extract, GeometrySummary
from spatial_assets.lifecycle.replay import restore
from spatial_assets.lifecycle.step import Step


def write_exports(step: Step) -> None:
    name, exports = step.name, step.project.exports[step.name]
    progress, version = step.ledger.progress[name], step.with_report(step.ledger.served[name])
    artifact, report = restore(step, version), Report.from_dict(version.report)
    summary = GeometrySummary(report.geometry_types, bool(report.tally.without_geometry))
    extract = Extract(artifact, summary=summary)
    content = Content(version.version, extract, str, step.scratch, step.confirm_lock)
    written = dict(progress.exports)
    # First, so that a crash leaves no file unaccounted for.
    receipt = step.write_receipt()
    try:
        for target in written.keys() - {export.target for export in exports}:
            _withdraw(step, target)
            del written[target]
        for export in exports:
            if not progress.holds(export.target, version.version, export.stamp()):
                export.write(content)
                written[export.target] = {"version": version.version, "stamp": export.stamp()}
    finally:
        with step.write() as records:
            records.progress(name).exports = written
            records.progress(name).receipt = receipt


def _withdraw(step: Step, target: str) -> None:
    """A file that is no longer asked for would go on showing this version for ever.

    A table is left for its users to drop, since their views may stand on it. So is a file that
    someone has replaced, or has made a source.
    """
    store, file = step.project.store, PurePosixPath(target).name
    progress = step.ledger.progress[step.name]
    as_written = progress.holds(
        target, progress.exports[target]["version"], store.stamps([file])[0]
    )
    is_read = any(
        source.would_read(store.published, [file]) for source in step.project.sources.values()
    )
    if target == store.target(file) and as_written and not is_read:
        store.withdraw(file)
