"""Make the published file and every export hold the version that the ledger names."""

from pathlib import Path

from resources.database import parse_url
from resources.ledger.tables import Version
from spatial_assets.config import TilesLayer
from spatial_assets.lifecycle.step import Step
from spatial_assets.project import Project


def published_files(project: Project, name: str) -> list[str]:
    layer = project.layer(name)
    if isinstance(layer, TilesLayer):
        return [f"{name}.pmtiles"]
    return [
        f"{name}.{kind}"
        for kind in ("parquet", *getattr(layer, "exports", ()))
        if kind != "postgis"
    ]


def serve(step: Step) -> None:
    books = step.standing().books
    version = books.served.get(step.name)
    if version is None or books.is_tainted(version):
        return  # the files stay as they are
    project, held = step.project, books.progress[step.name].served
    files = {str(step.store.published / file): file for file in published_files(project, step.name)}
    targets = list(files)
    if "postgis" in getattr(project.layer(step.name), "exports", ()):
        url = parse_url(project.config.postgis or "")
        targets.append(f"postgis:{url.host}:{url.port}/{url.database}")
    for target in held.keys() - targets:
        # An export that is no longer asked for would go on showing this version for ever.
        if target == str(step.store.published / Path(target).name):
            step.store.withdraw(Path(target).name)
        _mark(step, target, None)
    for target in targets:
        if held.get(target) == version.version and (
            target not in files or (step.store.published / files[target]).exists()
        ):
            continue
        _mark(step, target, "unknown")
        if target in files:
            _write_file(step, version, files[target])
        else:
            from resources.postgis.export import export_table

            step.confirm_lock()
            export_table(
                project.config.postgis or "",
                step.name,
                step.fetch(version.artifact),
                version.version,
            )
        _mark(step, target, version.version)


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
