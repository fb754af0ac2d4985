"""From the arguments of `check` to the datasets that it judges, and the page for each."""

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
    path_or_url: str
    layer: str | None

    @property
    def file(self) -> str:
        """Without any password."""
        return shown(self.path_or_url) if is_address(self.path_or_url) else self.path_or_url

    @property
    def name(self) -> str:
        return self.file if is_address(self.path_or_url) else Path(self.path_or_url).name

    @property
    def title(self) -> str:
        """Tells it from the others."""
        return f"{self.file}:{self.layer}" if self.layer else self.file


def targets_in(path_or_url: str, read_options: ReadOptions) -> tuple[list[Target], list[str]]:
    """And the tables of a folder that were passed over, each with the reason."""
    folder, whole = Path(path_or_url), [Target(path_or_url, read_options.layer)]
    if read_options.layer or is_address(path_or_url) or not folder.is_dir() or is_download(folder):
        return whole, []
    try:
        with storage_failures(folder):
            found, (sure, perhaps) = datasets_in(folder, folder.absolute()), datasets(folder)
    except SpatialAssetsError:  # judging it says why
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
    try:
        with storage_failures(path), open_features(path, read_options):
            return None
    except SpatialAssetsError as error:
        return None if may_be_spatial(error) else str(error)


def pages_for(targets: Sequence[Target], report: Path | None) -> Sequence[Path | None]:
    """`report` is the page of one target, or a folder for those of any number."""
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
