"""Unpack an archive, with nothing written outside its folder and no limit on size exceeded."""

import bz2
import copy
import gzip
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from spatial_assets.resources import limits
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.file_names import is_clutter, suffix

_BLOCK = 2**20
_DEFLATE64 = 9
# Deflate64 can swell 20,000-fold, and its library gives all the output for an input at once.
_DEFLATE64_BLOCK = 2**12
_ENCRYPTED = 0x1
_OPENERS: dict[str, Callable[[Path], Any]] = {
    **dict.fromkeys((".gz", ".tgz"), gzip.open),
    **dict.fromkeys((".bz2", ".tbz2"), bz2.open),
    **dict.fromkeys((".xz", ".txz"), lzma.open),
}
_CORRUPT = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError)
_UNUSABLE = (RuntimeError, FileExistsError, NotADirectoryError, IsADirectoryError)


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip, 7z, tar or compressed file into the new `folder`, leaving out clutter.

    Raises:
        DeliveryError: The archive is corrupt, encrypted or past a limit, or an entry points
            outside it.
    """
    folder.mkdir()
    try:
        if suffix(archive) == ".tar":
            _untar(archive, archive, folder)
        elif suffix(archive) in _OPENERS:
            _decompress(archive, folder)
        elif suffix(archive) == ".7z":
            _un7z(archive, folder)
        else:
            _unzip(archive, folder)
    except _UNUSABLE as error:
        raise DeliveryError(f"{archive.name} cannot be unpacked.", detail=error) from None
    except (*_CORRUPT, OSError) as error:
        if getattr(error, "errno", None):  # our disk failed. gzip's and bzip2's errors have none.
            raise
        raise DeliveryError(
            f"{archive.name} is cut off or corrupt.", Defect.CUT_OFF, detail=error
        ) from None


def require_within_limits(archive: Path, most_bytes: int | None = None) -> None:
    """Refuse a zip that has too many entries, or that unpacks to too many bytes.

    This goes by the zip's directory, since Python never unpacks more than that promises.
    `most_bytes` replaces the usual limit on size.
    """
    with archive.open("rb") as file:
        # Listing millions of entries would itself take gigabytes, so read the count first.
        if end := zipfile._EndRecData(file):  # type: ignore[attr-defined]
            _require_few(archive, max(end[4], end[5] // 1024))
    with zipfile.ZipFile(archive) as packed:
        _require_small(archive, sum(entry.file_size for entry in packed.infolist()), most_bytes)


def _require_few(archive: Path, entries: int) -> None:
    if entries > limits.ZIP_ENTRIES:
        raise DeliveryError(
            f"{archive.name} has more than {limits.ZIP_ENTRIES:,} entries, which is the limit for "
            "an archive."
        )


def _require_small(archive: Path, size: int, most: int | None = None) -> None:
    by_ratio = max(limits.PACKING_RATIO * archive.stat().st_size, limits.RATIO_APPLIES_FROM_BYTES)
    most = most or min(by_ratio, limits.UNPACKED_BYTES)
    if size > most:
        raise DeliveryError(
            f"{archive.name} unpacks to more than its limit of {most / 2**30:.1f} GiB."
        )


def _encrypted(archive: Path) -> DeliveryError:
    return DeliveryError(
        f"{archive.name} is encrypted.",
        Defect.ENCRYPTED,
        advice="Ask the publisher for an archive without a password.",
    )


def _is_wanted(archive: Path, entry: str, *, is_link: bool) -> bool:
    """Whether an entry is a file to unpack. Refuses one that could reach outside the folder."""
    name = _posix(entry)
    if name.is_absolute() or ".." in name.parts or is_link:
        raise DeliveryError(f'{archive.name} has an entry that points outside it: "{name}".')
    return not entry.endswith(("/", "\\")) and not any(map(is_clutter, name.parts))


def _posix(entry: str) -> PurePosixPath:
    return PurePosixPath(entry.replace("\\", "/"))


def _blocks(source: IO[bytes], size: int = _BLOCK) -> Iterator[bytes]:
    return iter(partial(source.read, size), b"")


def _write(target: Path, blocks: Iterable[bytes]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as sink:
        sink.writelines(blocks)


def _unzip(archive: Path, folder: Path) -> None:
    require_within_limits(archive)
    with zipfile.ZipFile(archive) as packed:
        for entry in packed.infolist():
            if not _is_wanted(archive, entry.filename, is_link=entry.external_attr >> 28 == 0xA):
                continue
            if entry.flag_bits & _ENCRYPTED:
                raise _encrypted(archive)
            target = folder / _posix(entry.filename)
            if entry.compress_type == _DEFLATE64:
                _write(target, _inflated64(packed, entry))
            else:
                with packed.open(entry) as source:
                    _write(target, _blocks(source))


def _inflated64(packed: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield the content of an entry that is packed with Deflate64, and verify its checksum.

    zipfile lacks Deflate64, but gives an entry's packed bytes if told that it is merely stored.
    """
    import inflate64

    stored = copy.copy(entry)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
    del stored.CRC
    inflater, size, checksum = inflate64.Inflater(), 0, 0
    with packed.open(stored) as source:
        for block in map(inflater.inflate, _blocks(source, _DEFLATE64_BLOCK)):
            size, checksum = size + len(block), zlib.crc32(block, checksum)
            if size > entry.file_size:
                break
            yield block
    if (size, checksum) != (entry.file_size, entry.CRC):
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {entry.filename!r}")


def _decompress(archive: Path, folder: Path) -> None:
    """Unpack a gzip, bzip2 or xz file, which holds one file or a tar.

    Its content tells which, since a download keeps only its last suffix.
    """
    plain = folder.with_suffix(".plain")

    def within_limit(blocks: Iterable[bytes]) -> Iterator[bytes]:
        size = 0
        for block in blocks:
            _require_small(archive, size := size + len(block))
            yield block

    # Read to the end, where the checksum is. tarfile would stop short of it.
    with _OPENERS[suffix(archive)](archive) as source:
        _write(plain, within_limit(_blocks(source)))

    if suffix(archive).startswith(".t") or _is_tar(plain):
        _untar(archive, plain, folder)
        plain.unlink()
    else:
        plain.rename(folder / archive.stem)


def _is_tar(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            tarfile.TarInfo.frombuf(file.read(tarfile.BLOCKSIZE), "utf-8", "replace")
        except tarfile.HeaderError:
            return False
    return True


def _untar(archive: Path, tar: Path, folder: Path) -> None:
    size = 0
    with tar.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as packed:
        for count, entry in enumerate(packed, 1):
            _require_few(archive, count)
            _require_small(archive, size := size + entry.size)
            wanted = _is_wanted(archive, entry.name, is_link=not (entry.isfile() or entry.isdir()))
            if wanted and (source := packed.extractfile(entry)):
                _write(folder / _posix(entry.name), _blocks(source))
        # tarfile takes a cut between entries, or a broken header, for the end.
        file.seek(packed.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("its end marker is missing")


def _un7z(archive: Path, folder: Path) -> None:
    import py7zr

    try:
        # Given an open file, py7zr starts no threads.
        with archive.open("rb") as file, py7zr.SevenZipFile(file) as packed:
            if packed.needs_password():
                raise _encrypted(archive)
            entries = packed.list()
            _require_few(archive, len(entries))
            _require_small(archive, sum(entry.uncompressed for entry in entries))

            wanted = [
                entry.filename
                for entry in entries
                if _is_wanted(archive, entry.filename, is_link=entry.is_symlink) and entry.is_file
            ]
            if len(set(wanted)) < len(wanted):
                raise FileExistsError("two entries have the same name")
            packed.extract(folder, wanted)
    except py7zr.PasswordRequired:
        raise _encrypted(archive) from None
    except py7zr.UnsupportedCompressionMethodError as error:
        raise NotImplementedError(error.message) from None
    except (py7zr.exceptions.ArchiveError, struct.error) as error:
        raise EOFError(error) from None

    for name in wanted:
        (folder / name).chmod(0o600)  # it came with the publisher's permissions
