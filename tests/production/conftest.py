import pytest

from tests.support.object_store import object_store


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with object_store(tmp_path_factory.mktemp("s3")) as server:
        yield server
