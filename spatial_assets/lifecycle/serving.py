"""Make the published file and every export hold the version that the ledger names."""

from pathlib import Path

from resources.ledger.books import Books
from resources.ledger.tables import Version
from spatial_assets.config import TilesLayer
from spatial_assets.lifecycle.step import Step
from spatial_assets.project import Project

POSTGIS, UNKNOWN = "postgis", "unknown"


def published_files(project: Project, name: str) -> list[str]:
    layer = project.layer(name)
    if isinstance(layer, TilesLayer):
        return [f"{name}.pmtiles"]
    return [
        f"{name}.{kind}" for kind in ("parquet", *getattr(layer, "exports", ())) if kind != POSTGIS
    ]


def serve(step: Step) -> None:
    books = step.standing().books
    version = books.served.get(step.name)
    if version is None or books.is_tainted(version):
        return  # the files stay as they are
    project, held = step.project, books.progress[step.name].served
    files = {_target(project, file): file for file in published_files(project, step.name)}
    url = _postgis_url(project, step.name)
    for target in held.keys() - files.keys() - {POSTGIS if url else None}:
        # A file that is no longer asked for would go on showing this version for ever.
        # A table is left for its users to drop: their views may stand on it.
        if target == _target(project, Path(target).name):
            step.store.withdraw(Path(target).name)
        _mark(step, target, None)
    for target, file in files.items():
        if held.get(target) != _contents(version, step.store.published_size(file)):
            _mark(step, target, UNKNOWN)
            _write_file(step, version, file)
            _mark(step, target, _contents(version, step.store.published_size(file)))
    if url:
        _write_table(step, version, url, held.get(POSTGIS))


def _target(project: Project, file: str) -> str:
    return f"{project.config.store}/{file}"


def _contents(version: Version, size: int | None) -> str:
    return f"{version.version}, {size} bytes"


def damaged(project: Project, books: Books) -> set[str]:
    """The layers with a file that has gone, or is not as it was written."""
    store, sizes = project.store, project.store.published_sizes()

    def is_whole(name: str, version: Version) -> bool:
        held = books.progress[name].served if name in books.progress else {}
        files = published_files(project, name)
        as_written = all(
            held.get(_target(project, f)) == _contents(version, sizes.get(f)) for f in files
        )
        # On S3 that would be a request for each layer, at every tick.
        return as_written and (not isinstance(store.archive, Path) or store.holds(version.artifact))

    served = {name: v for name, v in books.served.items() if not books.is_tainted(v)}
    return {name for name, version in served.items() if not is_whole(name, version)}


def lacks_table(project: Project, version: Version) -> bool:
    """Whether PostGIS should hold this version and does not, as after a drop or a restore."""
    if not (url := _postgis_url(project, version.layer)):
        return False
    from resources.postgis.export import exported_version

    return exported_version(url, version.layer) != version.version


def _postgis_url(project: Project, name: str) -> str | None:
    exported = POSTGIS in getattr(project.layer(name), "exports", ())
    return project.config.postgis if exported else None


def _write_table(step: Step, version: Version, url: str, held: str | None) -> None:
    from resources.postgis.export import export_table

    if held == version.version and not lacks_table(step.project, version):
        return
    _mark(step, POSTGIS, UNKNOWN)
    artifact = step.fetch(version.artifact)
    step.confirm_lock()
    export_table(url, step.name, artifact, version.version)
    _mark(step, POSTGIS, version.version)


def _mark(step: Step, target: str, version: str | None) -> None:
    with step.ledger.write() as records:
        progress = records.progress(step.name)
        others = {key: value for key, value in progress.served.items() if key != target}
        progress.served = others | ({target: version} if version else {})


def _write_file(step: Step, version: Version, file: str) -> None:
    if Path(file).suffix == Path(version.artifact).suffix:
        step.confirm_lock()
        step.store.publish(step.store.archive / version.artifact, file)
        return
    from resources.formats.exporting import export_file

    report = step.version(version.version).report
    gaps = bool(report["tally"]["without_geometry"])
    export_file(
        step.fetch(version.artifact), step.scratch / file, report["geometry_types"], has_gaps=gaps
    )
    step.confirm_lock()
    step.store.publish(step.scratch / file, file, move=True)
