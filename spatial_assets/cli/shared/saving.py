"""Save a version of a layer, or its changes, to a user's own file, for `export` and `diff -o`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from spatial_assets.geo.proj.interpretation import WGS84, label
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.versions.retrieval import VersionRequest, retrieved
from spatial_assets.resources.diff.change_layer import write_changes
from spatial_assets.resources.diff.comparison import Diff
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.exports.files import FileExport, GeoParquet, PMTiles
from spatial_assets.resources.exports.registry import EXPORTS
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.storage.sqlite_files import sidecars
from spatial_assets.resources.storage.store import install, resolved, storage_failures
from spatial_assets.wording import counted


@dataclass(frozen=True)
class Saved:
    """What `save` has written."""

    version: str
    contents: str | None
    """The number of rows and their CRS in words, or None for a tile set."""
    notes: list[str]
    """Sentences on any transformation, and on what the format had to adjust."""
    warning: str | None
    """A warning if the version is tainted."""


def format_of(project: Project, name: str, path: Path) -> type[FileExport]:
    """Return the format that a file name's ending asks for, and refuse one that does not suit."""
    kinds: list[type[FileExport]] = [PMTiles]
    if project.layer(name).has_features:
        kinds = [*(kind for kind in EXPORTS.values() if issubclass(kind, FileExport)), GeoParquet]
    for kind in kinds:
        if path.name.lower().endswith(kind.suffix):
            return kind
    has_geometry = project.layer(name).has_geometry
    endings = " or ".join(kind.suffix for kind in kinds if has_geometry or kind.takes_tables)
    raise ConfigError(f"{path.name}: for {name}, give a name that ends in {endings}.")


def default_crs(project: Project, name: str, kind: type[FileExport], asked: str | None) -> str:
    """Return the layer's CRS for this format, which serves unless another was asked for.

    A format that is always in EPSG:4326 refuses any other CRS, unless it is GeoParquet.
    """
    if not kind.is_always_wgs84:
        return project.config.export_settings(name, kind).crs
    if asked not in (None, WGS84) and kind is not GeoParquet:
        raise ConfigError(f"A {kind.suffix} file has no choice of CRS. Leave --crs out.")
    return WGS84


def require_free(project: Project, path: Path, *, may_exist: bool) -> None:
    """Refuse an output path that is not safe to write.

    That is a path in the store or the archive, a path that a source would read, a file that is open
    in another program, or, without `may_exist`, any existing file.
    """
    store, folder = project.store, path.resolve().parent
    if str(folder) == resolved(store.published) or folder.is_relative_to(resolved(store.archive)):
        raise ConfigError(f"{path} lies among the project's own files. Write it elsewhere.")
    for name, source in project.sources.items():
        if source.would_read(folder, [path.name]):
            raise ConfigError(
                f"{path} would be taken for a delivery of {name}. Write it elsewhere."
            )

    if path.exists() and not may_exist:
        raise ConfigError(f"{path} exists, and is left as it is. To replace it, add --force.")
    if in_use := sidecars(path):
        raise ConfigError(
            f"{path} is open in another program, or was when that program crashed. "
            f"{in_use[0].name} lies beside it, and would corrupt a new file. Close the file, or "
            "choose another name."
        )


def save(
    project: Project, name: str, request: VersionRequest, kind: type[FileExport], path: Path
) -> Saved:
    """Write the version that a request asks for to `path`, in the format `kind`."""
    has_features = project.layer(name).has_features
    if not has_features and (request.box or request.columns is not None):
        raise ConfigError(
            f"{name} is a tile set, which can only be exported whole. Leave --bbox and "
            "--columns out."
        )

    with (
        retrieved(project, name, request) as found,
        storage_failures(path),
        tempfile.TemporaryDirectory() as scratch,
    ):
        extract, staged, rows = found.extract, Path(scratch, name + kind.suffix), None
        if has_features:
            _require_holds(kind, extract, name)
        adjustments = kind.save(extract, staged, name)
        install(staged, path.absolute(), move=True)
        notes = [*extract.notes, *adjustments.sentences]
        if has_features:
            count, crs = extract.count(), label(extract.crs)
            rows = f"{counted(count)} in {crs}" if extract.has_geometry else counted(count, "row")
            if request.box and not count:
                notes.insert(0, f"--bbox is read in the file's CRS, {crs}.")
    return Saved(found.version.version, rows, notes, found.warning)


def _require_holds(kind: type[FileExport], extract: Extract, name: str) -> None:
    if not (extract.has_geometry or kind.takes_tables):
        raise ConfigError(
            f"{name} is a table, which a {kind.suffix} file cannot hold. Give a name that ends in "
            ".csv, .gpkg or .parquet."
        )


def save_changes(diff: Diff, name: str, kind: type[FileExport], path: Path) -> list[str]:
    """Write a diff's changes as a layer, and return sentences on what the format had to adjust."""
    with storage_failures(path), tempfile.TemporaryDirectory() as scratch:
        changes, staged = Path(scratch, "changes"), Path(scratch, f"{name}_changes{kind.suffix}")
        write_changes(diff, changes)
        _require_holds(kind, extract := Extract(changes), name)
        adjustments = kind.save(extract, staged, f"{name}_changes")
        install(staged, path.absolute(), move=True)
    return adjustments.sentences
