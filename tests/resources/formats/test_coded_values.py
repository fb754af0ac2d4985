"""Codes are published as they are, or as their names. None is ever blanked."""

import re
import sqlite3
import subprocess
from contextlib import closing

import pyarrow as pa
import pytest

from spatial_assets.demo import town
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.reading import open_features
from tests.support import manual
from tests.support.servers import program
from tests.support.services.arcgis import ArcGis
from tests.support.wells import WELLS

PIPES = WELLS[:5][["geometry"]].assign(kind=[1, 1, 2, 2, 3], material=[1, 0, 1, 9, 2])
DOMAINS = """
CREATE TABLE gpkg_data_columns
  (table_name, column_name, name, title, description, mime_type, constraint_name);
CREATE TABLE gpkg_data_column_constraints (constraint_name TEXT, constraint_type TEXT, value TEXT,
  min NUMERIC, min_is_inclusive BOOLEAN, max NUMERIC, max_is_inclusive BOOLEAN, description TEXT);
INSERT INTO gpkg_data_columns (table_name, column_name, constraint_name)
  VALUES ('pipes', 'material', 'of_mains'), ('pipes', 'spare', 'of_drains');
INSERT INTO gpkg_data_column_constraints (constraint_name, constraint_type, value, description)
  VALUES ('of_mains', 'enum', '1', 'Iron'), ('of_mains', 'enum', '2', 'Blei (alt)'),
         ('of_drains', 'enum', '1', 'Clay');
"""
SUBTYPES = """<SubtypeFieldName>KIND</SubtypeFieldName><Subtypes>
<Subtype><SubtypeName>Main</SubtypeName><SubtypeCode>1</SubtypeCode></Subtype>
<Subtype><SubtypeName>Drain</SubtypeName><SubtypeCode>2</SubtypeCode><FieldInfos><SubtypeFieldInfo>
<FieldName>material</FieldName><DomainName>of_drains</DomainName>
</SubtypeFieldInfo></FieldInfos></Subtype></Subtypes>"""
NAMED = {
    "kind": ["Main", "Main", "Drain", "Drain", "3"],
    "material": ["Iron", "0", "Clay", "9", "Blei (alt)"],
}


@pytest.fixture
def geopackage(tmp_path):
    rows = PIPES.assign(spare=1).astype(dict.fromkeys(["kind", "material", "spare"], "int32"))
    path = town.deliver(rows, tmp_path / "pipes.gpkg")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(DOMAINS)
    return path


def columns(path, **options):
    with open_features(path, ReadOptions(**options)) as features:
        return pa.Table.from_batches(features.batches).select([*NAMED]).to_pydict(), features.notes


def test_geopackage_gives_every_code_or_its_name(geopackage):
    assert columns(geopackage)[0]["material"] == [1, 0, 1, 9, 2]
    found, notes = columns(geopackage, names_codes=True)
    assert found["material"] == ["Iron", "0", "Iron", "9", "Blei (alt)"]
    assert notes == ['In column "material", these codes have no name, and stay as they are: 0, 9.']


def test_geodatabase_has_subtypes_with_domains_of_their_own(geopackage, tmp_path):
    path = tmp_path / "pipes.gdb"
    command = [program("ogr2ogr"), "-f", "OpenFileGDB", path, geopackage]
    subprocess.run(command, check=True, capture_output=True)
    # GDAL writes no subtypes, so they take the bytes of an element that the layer can do without.
    items = path / "a00000004.gdbtable"
    spare = re.compile(rb"(?s)<SpatialReference .*?</SpatialReference>")
    items.write_bytes(spare.sub(lambda m: SUBTYPES.encode().ljust(len(m[0])), items.read_bytes()))

    assert columns(path)[0]["material"] == [1, 0, 1, 9, 2]
    assert columns(path, names_codes=True)[0] == NAMED


@pytest.mark.parametrize(
    ("column", "listing", "code"),
    [("subtypeField", "subtypes", "code"), ("typeIdField", "types", "id")],
)
def test_example_of_the_manual_names_a_services_codes_with_no_accept(site, column, listing, code):
    def domain(names):
        return {"codedValues": [{"code": n, "name": name} for n, name in enumerate(names, 1)]}

    subtypes = [
        {code: 1, "name": "Main", "domains": {"material": {"type": "inherited"}}},
        {code: 2, "name": "Drain", "domains": {"material": domain(["Clay"])}},
    ]
    extras = {
        column: "KIND",
        listing: subtypes,
        "material": {"domain": domain(["Iron", "Blei (alt)"])},
    }
    with ArcGis(PIPES.assign(INSTALLED=86_400_000), extras=extras) as service:
        address = {"https://example.org/arcgis/rest/services/Water/FeatureServer/2": service.url}
        text = manual.substituted(manual.example("publishers.md", "coded_values"), address)
        for each in (text.replace(": names", ": codes"), text):
            manual.configure(site, each)
            site.settle()
    published = site.read("pipes")
    assert published[[*NAMED]].to_dict("list") == NAMED
    assert str(published["installed"][0]) == "1970-01-02"
