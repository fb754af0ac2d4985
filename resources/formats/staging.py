"""Make a dataset ready for GDAL: under plain names in a scratch folder, and passed by its guard."""

from pathlib import Path

from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.datasets import files_of
from spatial_assets.resources.formats.gdal.dataset import Dataset
from spatial_assets.resources.formats.registry import format_of, guard_of


def stage(path: Path, scratch: Path, encoding: str | None) -> Dataset:
    """Link the dataset's files into the new folder `scratch`, and return it as GDAL is to read it.

    The links keep GDAL from writing beside a user's file, and from missing a sidecar like `.Dbf`.
    """
    files = files_of(path)
    size = sum(file.stat().st_size for file in files)
    scratch.mkdir()

    if path.is_dir():
        staged = scratch / "delivery.gdb"
        staged.mkdir()
        for file in files:
            (staged / file.name.lower()).symlink_to(file.absolute())
        return Dataset(staged, path.name, size)

    guard = guard_of(format_of(path))
    if not path.stat().st_size and not guard.may_be_empty(path):
        raise DeliveryError(f"{path.name} is an empty file.", Defect.EMPTY)

    staged = scratch / f"delivery{suffix(path)}"
    for file in files:
        staged.with_suffix(suffix(file)).symlink_to(file.absolute())
    return guard.prepare(Dataset(staged, path.name, size), files, encoding)
