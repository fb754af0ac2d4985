import pytest

from spatial_assets.demo import town
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.exports.postgis.table import PostgisTable
from tests.resources.postgis.tables import postgis_table
from tests.support.postgres import query
from tests.support.site import Site


def test_layer_names_its_table_and_schema_whatever_the_search_path(url, export):
    query(url, 'CREATE SCHEMA "Open ""Data"""')
    address = f"{url}?options=-csearch_path%3Dmissing"
    names = {"schema": 'Open "Data"', "table": "Straßen.%2E %s {0}; --"}
    for number in (1, 2):
        export({"id": [number]}, to=address, **names)
    assert query(url, 'SELECT id FROM "Open ""Data"""."Straßen.%2E %s {0}; --"') == [(2,)]
    table = postgis_table(address, **names)
    assert table.stamp() == "v2"
    postgis_table(address).abandon(table.target)
    assert table.stamp() is None


def test_each_place_has_its_own_target():
    places = [{}, {"table": "a"}, {"schema": "a"}, {"schema": "a", "table": "B"}]
    assert [postgis_table("", **place).target for place in places] == [
        "postgis",
        "postgis:a",
        "postgis:a.places",
        "postgis:a.B",
    ]


@pytest.mark.parametrize("schema", ["missing", "private", "shown"])
def test_unusable_schema_is_refused_by_name_and_spares_other_layers(url, export, new_role, schema):
    role, address = new_role()
    query(url, f"CREATE SCHEMA private; CREATE SCHEMA shown; GRANT USAGE ON SCHEMA shown TO {role}")
    export({"id": [1]}, to=address)
    with pytest.raises(ServiceError, match=f'schema "{schema}".*CREATE on it'):
        export({"id": [1]}, layer="roads", to=address, schema=schema)
    tables = [postgis_table(address, "roads", schema=schema), postgis_table(address)]
    assert PostgisTable.stamps(tables) == [None, "v1"]


def test_two_layers_that_resolve_to_one_table_do_not_take_turns(url, export):
    rival = {"layer": "roads", "schema": "public", "table": "places"}
    export({"id": [1]})
    with pytest.raises(ServiceError, match=r"public\.places holds layer places"):
        export({"id": [2]}, **rival)
    assert query(url, "SELECT id FROM places") == [(1,)]
    assert postgis_table(url, **rival).stamp() is None
    postgis_table(url).abandon("postgis")
    export({"id": [3]}, **rival)
    with pytest.raises(ServiceError, match="holds layer roads"):
        export({"id": [4]})


def test_renamed_layer_takes_over_its_old_table(url, export):
    export({"id": [1]})
    export({"id": [2]}, layer="sites", table="places")
    postgis_table(url).abandon("postgis")
    assert query(url, "SELECT id, obj_description(tableoid) FROM places") == [
        (2, "spatial-assets: v2")
    ]
    assert postgis_table(url, "sites", table="places").stamp() == "v2"


@pytest.mark.parametrize(("before", "after"), [(None, "public"), ("public", None)])
def test_layer_is_renamed_and_its_schema_respelt_in_one_run(url, tmp_path, before, after):
    site = Site(tmp_path / "site", postgis=url)
    site.deliver("stops", town.stations(), exports=["postgis"], export_schema=before)
    site.settle()
    query(url, "CREATE VIEW seen AS TABLE stops")
    del site.layers["stops"]
    settings = {"exports": ["postgis"], "export_table": "stops", "export_schema": after}
    site.deliver("stations", town.stations(125), **settings)
    site.settle()
    assert query(url, "SELECT count(*) FROM seen") == [(125,)]
