"""`init`: look at a folder or an address, and describe each layer there."""

import json
import os
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from spatial_assets.api.addresses import source_at
from spatial_assets.api.checking import check_delivery
from spatial_assets.checks.core.report import CRS_DOMAIN, Report
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.cli.init.file_groups import FileGroup, dated_series, is_pattern, matching
from spatial_assets.cli.init.proposals import proposals
from spatial_assets.geo.proj.grid_needs import needs
from spatial_assets.geo.proj.interpretation import WGS84, is_custom, is_known
from spatial_assets.resources.errors import (
    ConfigError,
    Defect,
    DeliveryError,
    NoGeometryError,
    SpatialAssetsError,
)
from spatial_assets.resources.formats.core.features import free_name
from spatial_assets.resources.formats.core.file_names import PACKED, suffix
from spatial_assets.resources.formats.datasets import datasets, plain_tables
from spatial_assets.resources.formats.pages.manifest import is_download
from spatial_assets.resources.formats.reading import layer_names
from spatial_assets.resources.sources.base import ALL, Source
from spatial_assets.resources.sources.web.addresses import credentials_in, query_of, shown
from spatial_assets.wording import counted, listed

# If a service has more layers than this, the user must choose, since each is downloaded whole.
MOST_SERVICE_LAYERS = 10
_MET_TODAY = "# the data meets this today"
AS_TABLE = "geometry: none  # no coordinates were found. If it has any, name them with `xy` instead"


@dataclass(frozen=True)
class FoundLayer:
    """A layer that `init` has found, with what to write about it in layers.yaml."""

    name: str
    summary: str
    settings: Sequence[str]
    """The layer's lines for layers.yaml, some of which are comments."""
    grid_advice: Sequence[str] = ()
    variables: Sequence[str] = ()
    """The environment variables that the layer's settings read."""


def discover_in_folder(folder: Path, root: Path) -> Iterator[FoundLayer]:
    """Yield each layer in a folder under a unique name, with its `source` relative to `root`."""
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder.")
    names: list[str] = []
    is_certain = datasets_in(folder, root)
    for group in dated_series([*is_certain]):
        for found in _layers_of(group, root, certain=is_certain[group.paths[-1]]):
            names.append(free_name(layer_name(found.name), names))
            yield replace(found, name=names[-1])


def discover_by_pattern(pattern: str, root: Path) -> Iterator[FoundLayer]:
    """Yield the layers in the files that a pattern on this machine matches."""
    names: list[str] = []
    for found in _layers_of(matching(pattern), root, certain=True):
        names.append(free_name(layer_name(found.name), names))
        yield replace(found, name=names[-1])


def _layers_of(group: FileGroup, root: Path, *, certain: bool) -> Iterator[FoundLayer]:
    """Yield the layers in a file, or in the last of a pattern's files, with their `source`."""
    source = [f"source: {_scalar(os.path.relpath(group.source, root))}"]
    for found in _layers_in(group.paths[-1], certain=certain, stem=group.stem):
        if group.matches is None:
            yield replace(found, settings=[*source, *found.settings])
            continue
        # A key that is unique in one part need not be unique in all the parts together.
        own = [s for s in found.settings if group.matches != ALL or not s.endswith(_MET_TODAY)]
        summary = f"{group.summary}; {group.paths[-1].name} has {found.summary}"
        yield replace(found, summary=summary, settings=[*source, group.setting, *own])


def datasets_in(folder: Path, root: Path) -> dict[Path, bool]:
    """Return the possible datasets below a folder, each with whether it surely is spatial data.

    Installed packages, and what a project at `root` has published, are left out.
    """
    sure, perhaps = datasets(folder)
    perhaps += [path for path in plain_tables(folder) if suffix(path) == ".dbf"]
    found = {}
    for path in sorted([*sure, *perhaps]):
        is_installed = {"site-packages", "node_modules"} & {*path.relative_to(folder).parts}
        if is_installed or path.absolute().is_relative_to(root / "published"):
            continue
        if is_download(path.parent):
            found[path.parent] = True
        else:
            found[path] = path in sure
    return found


def layers_to_choose(path: Path) -> Sequence[str | None]:
    """Return the names of a dataset's layers, or `[None]` if there is no choice to make."""
    try:
        inner = layer_names(path)
    except SpatialAssetsError:
        inner = []
    return inner if len(inner) > 1 else [None]


def may_be_spatial(error: SpatialAssetsError) -> bool:
    """Whether a table that gave this error may still be spatial data.

    That is so only if its text encoding is at fault. Any other unreadable table is no spatial data.
    """
    return isinstance(error, DeliveryError) and error.defect is Defect.ENCODING


def discover_at_address(
    address: str, layer: str | None, service: str | None, headers: Mapping[str, str]
) -> Iterator[FoundLayer]:
    """Download and yield each layer at an address, or only the one that `layer` names.

    Refuse a service that offers more than `MOST_SERVICE_LAYERS`, unless a layer is named.
    """
    if re.match(r"(?i)(s3|ftps?)://", address) and is_pattern(address):
        raise ConfigError(
            "Give `init` the address of one file. Then, in layers.yaml, replace that address with "
            "the pattern, and add `matches: newest` or `matches: all`."
        )
    offered = [] if layer else source_at(address, None, service, headers).layer_names()
    if len(offered) > MOST_SERVICE_LAYERS:
        raise ConfigError(
            f"{shown(address)} offers {len(offered):,} layers: {listed(offered, 50)}. Start with "
            "one of them, with --layer, and add others in layers.yaml."
        )

    settings, variables = _address_settings(address, service, headers)
    names: list[str] = []
    wanted: Sequence[str | None] = [*offered] if offered else [layer]
    for chosen in wanted:
        choice = [f"layer: {_scalar(chosen)}"] if chosen else []
        with tempfile.TemporaryDirectory() as scratch:
            try:
                found = _fetched(
                    partial(source_at, address, chosen, service, headers), layer, Path(scratch)
                )
            except SpatialAssetsError as error:
                if len(offered) < 2:
                    raise
                found = [FoundLayer(str(chosen), f"cannot be fetched yet: {error}", [])]

        for each in found:
            names.append(free_name(layer_name(each.name), names))
            lines = [*dict.fromkeys([*settings, *choice, *each.settings])]
            yield replace(each, name=names[-1], settings=lines, variables=variables)


def _fetched(source: Callable[..., Source], layer: str | None, scratch: Path) -> list[FoundLayer]:
    """Download from a source, and return its layers. `source` takes the setting `geometry`."""
    try:
        path = source().snapshot(scratch / "got").path
    except NoGeometryError:  # a service says so before any download
        path = source("none").snapshot(scratch / "table").path
        return [_checked(path, None, path.stem, geometry="none")]
    return [*_layers_in(path, certain=True, only=None if is_download(path) else layer)]


def _address_settings(
    address: str, service: str | None, headers: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """Return the lines for layers.yaml that name an address, and the variables that they read.

    An environment variable takes the place of each secret, since layers.yaml is to be committed.
    """
    variables = []

    def variable(name: str) -> str:
        variables.append(layer_name(name).upper())
        return f"${{{variables[-1]}}}"

    login = urlsplit(address)
    # Many web APIs take a token as the user name, with no password or a dummy.
    if login.username and login.scheme in ("http", "https"):
        address = address.replace(f"//{login.username}", f"//{variable('source user')}", 1)
    if login.password:
        address = address.replace(f":{login.password}@", f":{variable('source password')}@", 1)
    for name in credentials_in(query_of(address)):
        pattern = rf"(?<=[?&])({re.escape(name)}=)[^&#]*"
        address = re.sub(pattern, rf"\1{variable(f'source {name}')}", address)

    settings = [f"source: {_scalar(address)}"]
    if service:
        settings.append(f"service: {service}")
    if headers:
        settings.append(f"headers: {json.dumps({name: variable(name) for name in headers})}")
    return settings, variables


def _layers_in(
    path: Path, *, certain: bool, only: str | None = None, stem: str = ""
) -> Iterator[FoundLayer]:
    """Check and yield each layer in a dataset, under its publisher's name and with no `source`."""
    stem = stem or path.name.partition(".")[0]
    tables = [] if only else _tables_in(path)

    for layer in [only] if only else layers_to_choose(path):
        try:
            yield _checked(path, layer, layer or stem)
        except NoGeometryError:
            if layer or not tables:
                tables = [*tables, layer]
        except SpatialAssetsError as error:
            if certain or may_be_spatial(error):
                yield FoundLayer(layer or stem, f"cannot be read yet: {error}", _choice(layer))

    for table in tables:
        try:
            yield _checked(path, table, table or stem, geometry="none")
        except SpatialAssetsError as error:
            if not (isinstance(error, DeliveryError) and error.defect is Defect.EMPTY):
                settings = [*_choice(table), AS_TABLE]
                yield FoundLayer(table or stem, f"cannot be read yet: {error}", settings)


def _tables_in(path: Path) -> list[str | None]:
    """Return the tables that a dataset has beside any spatial layers, such as a workbook's sheets.

    The tables in an archive are left out, since most only document its layers.
    """
    if suffix(path) in PACKED:
        return []
    try:
        spatial = layer_names(path)
        return [name for name in layer_names(path, has_geometry=False) if name not in spatial]
    except SpatialAssetsError:
        return []


def _choice(layer: str | None) -> list[str]:
    return [f"layer: {_scalar(layer)}"] if layer else []


def _checked(
    path: Path, layer: str | None, name: str, geometry: Literal["none"] | None = None
) -> FoundLayer:
    """Check one layer of a dataset, and return it with the settings that it needs or meets."""
    report = check_delivery(path, layer=layer, geometry=geometry)
    grid_advice = _grid_advice(report)
    settings = [*_choice(layer), *_advice(report, grid_advice), *_proposed(path, layer, report)]
    return FoundLayer(name, _summary(report), settings, grid_advice)


def _summary(report: Report) -> str:
    if not report.has_geometry:
        return f"a table of {counted(report.features, 'row')}, with no geometry"
    kinds = f" ({' and '.join(report.geometry_types)})" if report.geometry_types else ""
    where = f", {report.whereabouts}" if report.whereabouts else ""
    return f"{counted(report.features)}{kinds} in {report.declared_crs or 'no CRS'}{where}"


def _grid_advice(report: Report) -> list[str]:
    if report.crs_failed or not (report.extent and report.crs and is_known(report.crs)):
        return []
    wanted = needs(report.crs, WGS84, report.extent, held=None)
    return [f"{need} `spatial-assets grids` fetches it." for need in wanted]


def _proposed(path: Path, layer: str | None, report: Report) -> Iterator[str]:
    """Yield the settings that the data already meets, as commented lines for layers.yaml."""
    for setting, value in proposals(path, layer, report):
        text = _scalar(value) if isinstance(value, str) else json.dumps(value).replace('"', "")
        yield f"# {setting}: {text}  {_MET_TODAY}"


def _advice(report: Report, grid_advice: Sequence[str]) -> list[str]:
    """Return lines for layers.yaml on the layer's CRS, its grids and any invalid geometry."""
    lines = []
    if not report.has_geometry:
        lines.append(AS_TABLE)
    elif report.verdict is Verdict.UNDECLARED:
        lines.append("# crs: EPSG:…  # needed; `spatial-assets check FILE --near PLACE` names it")
    elif report.verdict is not Verdict.OK:
        lines += [f"# {one_line(r.message)}" for r in report.failures if r.check == CRS_DOMAIN]
    elif report.declared_crs and not is_custom(report.declared_crs):
        lines.append(f"# crs: {report.declared_crs}  # refuse any other label")
    lines += [f"# {each}" for each in grid_advice]
    if report.invalid:
        lines.append(
            f"invalid: repair  # {report.invalid:,} are invalid, and would block the layer"
        )
    return lines


def layer_name(stem: str) -> str:
    """Return a valid layer name that is made from a file's or a publisher's name.

    >>> layer_name("2024 Straßen (Köln)")
    'layer_2024_strassen_koln'
    """
    plain = unicodedata.normalize("NFKD", stem.casefold()).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", plain).strip("_")
    return (name if name[:1].isalpha() and name != "null" else f"layer_{name}")[:56].rstrip("_")


def _scalar(text: str) -> str:
    """Return the text as a YAML scalar, which is quoted unless it is a plain name or path."""
    plain = re.fullmatch(r"[\w./][\w./-]*", text) and text.lower() != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)


def one_line(text: str) -> str:
    """Return the text with a space for each line break or other unprintable character."""
    return "".join(c if c.isprintable() else " " for c in text)
