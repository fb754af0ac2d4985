"""`init`: look at a folder of data, and write a project for it."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from checks.core.report import CRS_DOMAIN, Report
from checks.core.wording import counted
from checks.crs.verdicts import Verdict
from resources.errors import ConfigError, SpatialAssetsError
from resources.formats.features import free_name
from resources.formats.parts import datasets
from resources.formats.reading import layer_names
from resources.store import storage_failures
from spatial_assets.check import check_delivery

_HEAD = """\
# Each layer is a Dagster asset. `spatial-assets run` checks its delivery and writes
# published/<layer>.parquet in EPSG:4326. Paths are relative to this file.
#
# Worth adding to a layer:
#   near: Leeds, GB                      where it belongs; this guards even a first delivery
#   extent: [west, south, east, north]   the same, more exactly
#   exports: [gpkg, fgb]                 other formats beside the GeoParquet
#   expected_every: 7d                   overdue if nothing arrives for this long
layers:
"""
_TAIL = """
  # Layers can be made from layers, with join, nearest, measure, tiles or python:
  # {left}_joined:
  #   join: {{left: {left}, right: {right}}}
"""
_DEFINITIONS = '''\
"""The layers as Dagster definitions, for `dagster dev` or a deployment of your own.

To add assets that depend on layers, merge them in with `dagster.Definitions.merge`, and put
`definitions: definitions.py` in {config} so that `spatial-assets run` and `dev` see them too.
"""

from pathlib import Path

from spatial_assets import build_definitions

defs = build_definitions(Path(__file__).with_name({config!r}))
'''
_WORKSPACE = """\
load_from:
  - python_file:
      relative_path: definitions.py
      # Dagster imports from here first, where no resources.py of yours can hide ours.
      working_directory: .spatial-assets
"""


@dataclass(frozen=True)
class Found:
    name: str
    summary: str
    settings: list[str]


def survey_folder(folder: Path, root: Path) -> Iterator[Found]:
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder.")
    sure, perhaps = datasets(folder)
    names: list[str] = []
    for path in sorted([*sure, *perhaps]):
        if path.absolute().is_relative_to(root / "published") or {
            "site-packages",
            "node_modules",
        } & {*path.parts}:
            continue
        for stem, summary, settings in _layers_in(path, certain=path in sure):
            names.append(free_name(layer_name(stem), names))
            yield Found(
                names[-1], summary, [f"source: {_scalar(os.path.relpath(path, root))}", *settings]
            )


def _layers_in(path: Path, *, certain: bool) -> Iterator[tuple[str, str, list[str]]]:
    try:
        inner = layer_names(path)
    except SpatialAssetsError:
        inner = []
    stem = path.name.partition(".")[0]
    for layer in inner if len(inner) > 1 else [None]:
        choice = [f"layer: {_scalar(layer)}"] if layer else []
        try:
            report = check_delivery(path, layer=layer)
        except SpatialAssetsError as error:
            if certain or "encoding" in str(error):  # any other table is no spatial data
                yield layer or stem, f"cannot be read yet: {error}", choice
        else:
            kinds = " and ".join(report.geometry_types)
            summary = counted(report.features) + f" ({kinds})" * bool(kinds)
            summary += f" in {report.declared_crs or 'no CRS'}"
            summary += f", {report.whereabouts}" * bool(report.whereabouts)
            yield layer or stem, summary, choice + _advice(report)


def _advice(report: Report) -> list[str]:
    lines = []
    if report.verdict is Verdict.UNDECLARED:
        lines.append("# crs: EPSG:…  # needed; `spatial-assets check FILE --near PLACE` names it")
    elif report.verdict is not Verdict.OK:
        lines += [f"# {_one_line(r.message)}" for r in report.failures if r.check == CRS_DOMAIN]
    elif report.declared_crs and not report.declared_crs.startswith("custom"):
        lines.append(f"# crs: {report.declared_crs}  # refuse any other label")
    if report.invalid:
        lines.append(
            f"invalid: repair  # {report.invalid:,} are invalid, and would block the layer"
        )
    return lines


def layer_name(stem: str) -> str:
    """
    >>> layer_name("2024 Straßen (Köln)")
    'layer_2024_strassen_koln'
    """
    plain = unicodedata.normalize("NFKD", stem.casefold()).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", plain).strip("_")
    return (name if name[:1].isalpha() and name != "null" else f"layer_{name}")[:56].rstrip("_")


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[\w./][\w./-]*", text) and text.lower() != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def write_project(config: Path, layers: list[Found]) -> list[Path]:
    """Returns the files written. None that exists is touched."""
    blocks = [
        f"  {layer.name}:  # {_one_line(layer.summary)}\n"
        + "".join(f"    {line}\n" for line in layer.settings)
        for layer in layers
    ]
    files = {
        config: _HEAD
        + "\n".join(blocks)
        + _TAIL.format(left=layers[-1].name, right=layers[0].name),
        config.with_name("definitions.py"): _DEFINITIONS.format(config=config.name),
        config.with_name("workspace.yaml"): _WORKSPACE,
        config.parent / ".spatial-assets" / ".gitignore": "*\n",
    }
    written = [path for path in files if not path.exists()]
    with storage_failures(config):
        for path in written:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files[path], encoding="utf-8")
    return [path for path in written if path.parent == config.parent]
