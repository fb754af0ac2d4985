"""Turn the arguments of `check` into the datasets to check, and name the HTML page for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spatial_assets.cli.init.discovery import (
    datasets_in,
    layer_name,
    layers_to_choose,
    may_be_spatial,
)
from spatial_assets.layers.settings.values import is_address
from spatial_assets.resources.errors import ConfigError, SpatialAssetsError
from spatial_assets.resources.formats.core.features import ReadOptions, free_name
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.datasets import datasets
from spatial_assets.resources.formats.pages.manifest import is_download
from spatial_assets.resources.formats.reading import open_features
from spatial_assets.resources.sources.web.addresses import shown
from spatial_assets.resources.storage.store import storage_failures


@dataclass(frozen=True)
class Target:
    """A dataset to check: a path or an address, and which of its layers if it has several."""

    path_or_url: str
    layer: str | None

    @property
    def file(self) -> str:
        """The path or the address as it may be shown, without any password."""
        return shown(self.path_or_url) if is_address(self.path_or_url) else self.path_or_url

    @property
    def name(self) -> str:
        """A short name for messages: the file's name, or the whole address."""
        return self.file if is_address(self.path_or_url) else Path(self.path_or_url).name

    @property
    def title(self) -> str:
        """The file and any layer, which tells this target from the others."""
        return f"{self.file}:{self.layer}" if self.layer else self.file


def targets_in(path_or_url: str, read_options: ReadOptions) -> tuple[list[Target], list[str]]:
    """Return the datasets that an argument names, and a line on each file that was passed over.

    A folder of several datasets gives a target for each of their layers, and its tables that hold
    no spatial data are passed over. Any other argument is a single target.
    """
    folder, whole = Path(path_or_url), [Target(path_or_url, read_options.layer)]
    if read_options.layer or is_address(path_or_url) or not folder.is_dir() or is_download(folder):
        return whole, []
    try:
        with storage_failures(folder):
            found, (sure, perhaps) = datasets_in(folder, folder.absolute()), datasets(folder)
    except SpatialAssetsError:  # checking the folder will say why
        return whole, []
    if folder in found or suffix(folder) == ".gdb":
        return whole, []

    targets, passed_over = [], []
    for path, certain in found.items():
        for layer in layers_to_choose(path):
            if not certain and (
                reason := _why_not_spatial(path, replace(read_options, layer=layer))
            ):
                passed_over.append(f"{path}: {reason}")
            else:
                targets.append(Target(str(path), layer))

    is_one_dataset = len(targets) == 1 and len(sure or perhaps) == 1
    if is_one_dataset or not targets:
        return whole, []
    return targets, passed_over


def _why_not_spatial(path: Path, read_options: ReadOptions) -> str | None:
    """Return why a file is no spatial data, or None if it is or may be."""
    try:
        with storage_failures(path), open_features(path, read_options):
            return None
    except SpatialAssetsError as error:
        return None if may_be_spatial(error) else str(error)


def pages_for(targets: Sequence[Target], report: Path | None) -> Sequence[Path | None]:
    """Return the path of each target's HTML page, or None for each if there is no `report`.

    `report` is the page of a single target, or a folder for the pages of any number. Such a folder
    is made if need be.
    """
    if report is None or (len(targets) == 1 and not report.is_dir()):
        return [report] * len(targets)
    if suffix(report) in (".html", ".htm"):
        raise ConfigError(
            f"--report: there are {len(targets):,} datasets, and each gets a page of its own. "
            "Name a folder for them, such as reports."
        )
    with storage_failures(report):
        report.mkdir(parents=True, exist_ok=True)

    names: list[str] = []
    for target in targets:
        names.append(free_name(layer_name(f"{Path(target.file).stem} {target.layer or ''}"), names))
    return [report / f"{name}.html" for name in names]
