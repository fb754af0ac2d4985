import itertools

import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes layers to 0.parquet, 1.parquet and so on."""
    numbers = itertools.count()

    def saved(layer):
        layer.to_parquet(path := tmp_path / f"{next(numbers)}.parquet")
        return path

    return saved
