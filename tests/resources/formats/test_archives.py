"""Every kind of archive gives the same features, under the same guards."""

import io
import tarfile
import zipfile
import zlib

import inflate64
import py7zr
import pytest

from spatial_assets import DeliveryError
from spatial_assets.resources import limits
from tests.support.reading import columns_of

TABLE = b"lon,lat,n\n" + b"".join(b"9.5,48.5,%d\n" % n for n in range(300))
KINDS = ["a.tar", "a.tar.gz", "a.tgz", "a.gz", "a.tar.bz2", "a.tar.xz", "a.7z", "deflate64.zip"]


def packed(path, entries):
    if path.suffix == ".7z":
        with py7zr.SevenZipFile(path, "w", filters=[{"id": py7zr.FILTER_DEFLATE}]) as archive:
            for number, (name, content) in enumerate(entries.items()):
                archive.writestr(content, str(number))
                archive.header.files_info.files[-1]["filename"] = name  # past its own guard
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in entries.items():
                deflater = inflate64.Deflater()
                archive.writestr(name, deflater.deflate(content) + deflater.flush())
                entry = archive.filelist[-1]
                entry.compress_type, entry.file_size = 9, len(content)
                entry.CRC = zlib.crc32(content)
    else:
        packing = {".tar": "", ".tgz": "gz"}.get(path.suffix, path.suffix[1:])
        with tarfile.open(path, f"w:{packing}") as archive:
            for name, content in entries.items():
                (entry := tarfile.TarInfo(name)).size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", KINDS)
def test_archive_is_unpacked(tmp_path, name):
    path = packed(tmp_path / name, {"./out/sites.csv": TABLE, "out/._sites.csv": b"stub"})
    assert columns_of(path)["n"] == [*range(300)]


@pytest.mark.parametrize("name", KINDS[1:])
def test_archive_that_is_cut_off_or_damaged_is_refused(tmp_path, name):
    whole = packed(path := tmp_path / name, {"sites.csv": TABLE}).read_bytes()
    cuts = (whole[:length] for length in (3, 20, len(whole) // 2, len(whole) - 3))
    for damaged in (*cuts, whole[:100] + bytes(20) + whole[120:]):
        path.write_bytes(damaged)
        with pytest.raises(DeliveryError, match=f"{name} is cut off or corrupt"):
            columns_of(path)


def test_tar_cut_between_its_entries_is_refused(tmp_path):
    path = packed(tmp_path / "a.tar", {"sites.csv": TABLE, "more.csv": TABLE})
    with tarfile.open(path) as archive:
        second = archive.getmember("more.csv").offset
    path.write_bytes(path.read_bytes()[:second])
    with pytest.raises(DeliveryError, match="cut off"):
        columns_of(path)


@pytest.mark.parametrize("name", ["a.tgz", "a.7z"])
def test_entry_cannot_leave_its_folder(tmp_path, name):
    with pytest.raises(DeliveryError, match="points outside it"):
        columns_of(packed(tmp_path / name, {"../sites.csv": TABLE}))


def test_links_are_refused(tmp_path):
    (tmp_path / "private.csv").write_bytes(TABLE)
    (link := tmp_path / "sites.csv").symlink_to("private.csv")
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(link, link.name)
    with py7zr.SevenZipFile(tmp_path / "a.7z", "w") as seven:
        seven.write(link, link.name)
    for name in ("a.tar", "a.7z"):
        with pytest.raises(DeliveryError, match="points outside it"):
            columns_of(tmp_path / name)


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.7z", "deflate64.zip"])
@pytest.mark.parametrize(
    ("limit", "message"), [("ZIP_ENTRIES", "more than 1 entries"), ("UNPACKED_BYTES", "its limit")]
)
def test_limits_hold_for_every_kind(tmp_path, monkeypatch, name, limit, message):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(DeliveryError, match=message):
        columns_of(packed(tmp_path / name, {"sites.csv": TABLE, "readme": b"x"}))


def test_encrypted_archive_is_refused_as_such(tmp_path):
    with py7zr.SevenZipFile(seven := tmp_path / "a.7z", "w", password="secret") as archive:
        archive.writestr(TABLE, "sites.csv")
    with zipfile.ZipFile(zipped := tmp_path / "a.zip", "w") as archive:
        archive.writestr("sites.csv", TABLE)
        archive.filelist[0].flag_bits |= 1
    for path in (seven, zipped):
        with pytest.raises(DeliveryError, match="is encrypted"):
            columns_of(path)
