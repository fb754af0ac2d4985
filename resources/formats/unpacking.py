"""Unpack a zip or gzip file, within its folder and within the limits."""

import gzip
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from resources import limits
from resources.errors import DeliveryError
from resources.formats.parts import is_clutter, suffix

_BLOCK = 2**20


def unpack(archive: Path, folder: Path) -> None:
    folder.mkdir()
    try:
        if suffix(archive) == ".gz":
            _gunzip(archive, folder / archive.stem)
        else:
            _unzip(archive, folder)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DeliveryError(f"{archive.name} is cut off or corrupt: {error}.") from None
    except (
        NotImplementedError,
        RuntimeError,
        FileExistsError,
        NotADirectoryError,
        IsADirectoryError,
    ) as error:
        raise DeliveryError(f"{archive.name} cannot be unpacked: {error}.") from None


def _most_bytes(archive: Path) -> int:
    by_ratio = max(limits.PACKING_RATIO * archive.stat().st_size, limits.RATIO_APPLIES_FROM_BYTES)
    return min(by_ratio, limits.UNPACKED_BYTES)


def _too_large(archive: Path, most: int) -> DeliveryError:
    return DeliveryError(
        f"{archive.name} unpacks to more than its limit of {most / 2**30:.1f} GiB."
    )


def require_within_limits(archive: Path, most_bytes: int | None = None) -> None:
    """Judged by the zip's directory. Python never unpacks more than that promises."""
    with archive.open("rb") as file:
        # Listing millions of entries would itself take gigabytes, so read the count first.
        end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
        if end and max(end[4], end[5] // 1024) > limits.ZIP_ENTRIES:
            raise DeliveryError(
                f"{archive.name} has more than {limits.ZIP_ENTRIES:,} entries, the limit."
            )
    most = most_bytes or _most_bytes(archive)
    with zipfile.ZipFile(archive) as packed:
        if sum(entry.file_size for entry in packed.infolist()) > most:
            raise _too_large(archive, most)


def _unzip(archive: Path, folder: Path) -> None:
    require_within_limits(archive)
    with zipfile.ZipFile(archive) as packed:
        for entry in packed.infolist():
            name = PurePosixPath(entry.filename.replace("\\", "/"))
            is_link = (entry.external_attr >> 28) == 0xA
            if name.is_absolute() or ".." in name.parts or is_link:
                raise DeliveryError(
                    f'{archive.name} has an entry that points outside it: "{name}".'
                )
            if entry.filename.endswith(("/", "\\")) or any(map(is_clutter, name.parts)):
                continue
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            with packed.open(entry) as source, target.open("xb") as sink:
                shutil.copyfileobj(source, sink, _BLOCK)


def _gunzip(archive: Path, target: Path) -> None:
    most = _most_bytes(archive)
    with gzip.open(archive) as source, target.open("wb") as sink:
        while block := source.read(_BLOCK):
            if sink.tell() > most:
                raise _too_large(archive, most)
            sink.write(block)
