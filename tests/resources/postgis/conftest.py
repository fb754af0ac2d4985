import itertools
import uuid

import pyarrow as pa
import pytest
import shapely

from spatial_assets.resources.exports.base import ExportContent
from spatial_assets.resources.formats.artifacts.delivered import Delivered, DeliveredWriter
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.formats.geoparquet import geoparquet
from tests.resources.postgis.tables import postgis_table
from tests.support.postgres import PASSWORD, query


@pytest.fixture
def url(postgres):
    """An empty PostGIS database."""
    address = postgres.new_database(postgis=True)
    yield address
    query(postgres.url(), f"DROP DATABASE {address.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def new_role(url):
    """Make a role that may create tables in `public`. Gives its name and its URL."""

    def new_role():
        name = f"role_{uuid.uuid4().hex[:12]}"
        query(url, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        query(url, f"GRANT CREATE ON SCHEMA public TO {name}")
        return name, url.replace("//postgres:", f"//{name}:")

    return new_role


@pytest.fixture
def export(url, tmp_path):
    """Write an artifact as the gate does, and export it. The shapes are in `crs`."""
    numbers = itertools.count(1)

    def export(columns, shapes=None, layer="places", to=url, *, describe=str, lock=str, **settings):
        attributes, version = pa.table(columns), f"v{next(numbers)}"
        geometries = shapely.from_wkt(shapes or ["POINT (1 2)"] * len(attributes))
        extract = Extract(tmp_path / version)
        if crs := settings.get("crs"):
            projected = DeliveredWriter(tmp_path / f"{version}.arrow", crs)
            projected.write(as_wkb(geometries))
            projected.close()
            extract = Extract(extract.artifact, crs, Delivered(tmp_path / f"{version}.arrow"))
            geometries = shapely.transform(geometries, lambda points: points / 1e6)
        writer = geoparquet.GeoParquetWriter(extract.artifact, attributes.schema)
        writer.write(
            [column.combine_chunks() for column in attributes.columns],
            as_wkb(geometries),
            shapely.bounds(geometries).T.copy(),
        )
        writer.finish([1])
        content = ExportContent(
            version, extract, describe, tmp_path, lock, make_way=str, keep_edited_rows=print
        )
        return postgis_table(to, layer, **settings).write(content)

    return export


def as_wkb(geometries):
    return pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())
