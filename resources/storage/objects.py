"""Conditional writes to S3, so that a worker which has lost its lock can change nothing.

A write reads the object's ETag, confirms the lock, and then goes ahead only if the ETag is still
the same. Whoever takes the lock later and writes the object thereby makes the late write fail.
"""

import errno
import mimetypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from upath import UPath

from spatial_assets.resources.errors import ServiceError

PART_BYTES = 32 * 2**20
MOST_PARTS = 10_000  # S3's own limit
THREADS = 4
_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey", "NoSuchUpload")


def upload(source: Path, target: UPath, confirm: Callable[[], object], *, in_parts: bool) -> None:
    """Make the object hold the file. `confirm` is called last before the object changes.

    With `in_parts` even a small file goes as a multipart upload, which `abort_uploads` can stop.
    """
    media_type, _ = mimetypes.guess_type(source.name)
    headers = {"ContentType": media_type} if media_type else {}
    size = source.stat().st_size
    if size <= PART_BYTES and not in_parts:
        _commit("put_object", target, confirm, Body=source.read_bytes(), **headers)
        return

    upload_id = _call("create_multipart_upload", target, **headers)["UploadId"]
    part_bytes = max(PART_BYTES, size // MOST_PARTS + 1)

    def send(number: int, start: int) -> dict[str, object]:
        with source.open("rb") as file:
            file.seek(start)
            body = file.read(part_bytes)
        sent = _call("upload_part", target, UploadId=upload_id, PartNumber=number, Body=body)
        return {"PartNumber": number, "ETag": sent["ETag"]}

    try:
        starts = range(0, max(size, 1), part_bytes)
        with ThreadPoolExecutor(THREADS) as pool:
            parts = list(pool.map(send, range(1, len(starts) + 1), starts))
        whole = {"UploadId": upload_id, "MultipartUpload": {"Parts": parts}}
        _commit("complete_multipart_upload", target, confirm, **whole)
    except BaseException:
        with suppress(OSError):
            _call("abort_multipart_upload", target, UploadId=upload_id)
        raise


def delete(target: UPath, confirm: Callable[[], object]) -> None:
    """Delete the object, unless it is replaced after `confirm` has been called."""
    if _etag(target):
        _commit("delete_object", target, confirm)


def abort_uploads(target: UPath) -> None:
    """Abort the unfinished uploads to an object, so that none of them can be completed later.

    An ETag cannot stop them where the object is to stay as it is, as it does in a rollback.
    """
    bucket, key, _ = target.fs.split_path(target.path)
    # A role may lack the right to list uploads, and an upload may end meanwhile.
    with suppress(PermissionError, FileNotFoundError):
        listing = target.fs.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key)
        for unfinished in listing.get("Uploads", ()):
            if unfinished["Key"] == key:
                _call("abort_multipart_upload", target, UploadId=unfinished["UploadId"])


def _commit(operation: str, target: UPath, confirm: Callable[[], object], **request: Any) -> None:
    """Confirm the lock, and make an S3 request on condition that the object has not changed."""
    etag = _etag(target)
    confirm()
    condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
    try:
        _call(operation, target, **request, **condition)
    except OSError as error:
        if error.errno == errno.ENOSYS:  # a server other than Amazon's may have no conditions
            confirm()
            _call(operation, target, **request)
        elif _code_of(error) in _CONFLICTS:
            raise ServiceError(
                f"Another process changed {target} while this one was writing it, so it was left "
                "as it is. The next run looks at it again."
            ) from None
        else:
            raise


def _code_of(error: OSError) -> str | None:
    """Return S3's own code for an error that s3fs has translated."""
    code: str | None = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
    return code


def _etag(target: UPath) -> str | None:
    with suppress(FileNotFoundError):
        return str(_call("head_object", target)["ETag"])
    return None


def _call(operation: str, target: UPath, **request: Any) -> Any:
    bucket, key, _ = target.fs.split_path(target.path)
    return target.fs.call_s3(operation, Bucket=bucket, Key=key, **request)
