import pytest

from tests.support.postgres import query


@pytest.fixture
def url(postgres):
    """An empty PostGIS database."""
    address = postgres.new_database(postgis=True)
    yield address
    query(postgres.url(), f"DROP DATABASE {address.rpartition('/')[2]} WITH (FORCE)")
