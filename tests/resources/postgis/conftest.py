import pytest

from tests.support.postgres import query


@pytest.fixture(scope="session")
def postgis_template(postgres):
    return postgres.new_database(postgis=True).rpartition("/")[2]


@pytest.fixture
def url(postgres, postgis_template):
    """An empty PostGIS database. Copying one is much quicker than installing the extension."""
    name = f"{postgis_template}_copy"
    query(postgres.url(), f"CREATE DATABASE {name} TEMPLATE {postgis_template}")
    yield postgres.url(name)
    query(postgres.url(), f"DROP DATABASE {name} WITH (FORCE)")
