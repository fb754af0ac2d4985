import hashlib
import time

import numpy as np
import pytest

from spatial_assets.resources.storage.growing_files import (
    HASH_BYTES,
    HASH_EVERY_S,
    flushed_meanwhile,
    hashed_meanwhile,
)


@pytest.mark.parametrize("sizes", [[], [1], [5000, 3, HASH_BYTES + 7, 4096]])
def test_hash_is_of_all_that_was_written_whenever_it_came(tmp_path, sizes):
    file, rng = tmp_path / "data", np.random.default_rng(0)
    file.write_bytes(b"left from an earlier pass")
    with (
        hashed_meanwhile(file) as checksum,
        flushed_meanwhile(file),
        file.open("wb", 0) as sink,
    ):
        for size in sizes:
            time.sleep(2 * HASH_EVERY_S)
            sink.write(rng.bytes(size))
    assert file.stat().st_size == sum(sizes)
    assert checksum() == hashlib.sha256(file.read_bytes()).hexdigest()
