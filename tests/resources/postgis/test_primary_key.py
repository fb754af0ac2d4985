import pytest

from spatial_assets.demo import town
from spatial_assets.resources.errors import ServiceError
from tests.resources.postgis.tables import types_of
from tests.support.postgres import query
from tests.support.site import Site

NOTES = "CREATE TABLE notes (id bigint REFERENCES places DEFERRABLE INITIALLY DEFERRED)"


def key_of(url, table="places"):
    definition = "SELECT pg_get_constraintdef(oid) FROM pg_constraint"
    rows = query(url, f"{definition} WHERE conrelid = %s::regclass AND contype = 'p'", [table])
    return rows[0][0].removeprefix("PRIMARY KEY ") if rows else None


def test_primary_key_follows_the_layers_key(url, export):
    rows = {"Id": [1, 2], "xmin": ["a", "b"]}
    export(rows, key=("ID",))
    assert key_of(url) == '("Id")'
    export(rows | {"Id": [1, None]}, key=("xmin",))
    assert key_of(url) == "(xmin_1)"
    export(rows, key=("xmin", "id"))
    assert key_of(url) == '(xmin_1, "Id")'
    export({"Id": [None, 1], "xmin": [None, None]})
    assert key_of(url) is None


@pytest.mark.parametrize(
    "rows",
    [{"id": ["a", "a"]}, {"id": ["a", None]}, {"other": [1, 2]}, {"id": ["a", "b" * 3000]}],
    ids=["repeated", "null", "missing", "too long"],
)
def test_version_that_cannot_have_the_key_is_exported_without(url, export, rows):
    export({"id": ["a"]}, key=("id",))
    (note,) = export(rows, key=("id",)).adjustments.notes
    assert "without a primary key" in note
    assert (key_of(url), query(url, "SELECT count(*) FROM places")) == (None, [(2,)])
    export({"id": ["a"]}, key=("id",))
    assert key_of(url) == "(id)"


def test_foreign_key_outlives_each_version_and_keeps_the_key_from_going(url, export):
    export({"id": [1]}, key=("id",))
    query(url, f"{NOTES}; INSERT INTO notes VALUES (1)")
    export({"id": [2, 1], "use": ["a", "b"]}, key=("id",))
    with pytest.raises(ServiceError, match=r"primary key \(id\).*notes_id_fkey on table notes"):
        export({"id": [1, 1]}, key=("id",))
    with pytest.raises(ServiceError, match=r"as it was.*Key \(id\)=\(1\) is still referenced"):
        export({"id": [2]}, key=("id",))
    assert query(url, "SELECT use FROM notes JOIN places USING (id)") == [("b",)]


@pytest.mark.parametrize("column", ["id", "objectid"])
def test_users_own_primary_key_stays(url, export, column):
    export({"id": [1]}, key=("id",))
    query(url, "ALTER TABLE places DROP CONSTRAINT places_pkey")
    query(url, f"ALTER TABLE places ADD objectid serial, ADD PRIMARY KEY ({column})")
    export({"id": [2]}, key=("id",))
    export({"id": [3]})
    assert key_of(url) == f"({column})"


def test_key_takes_a_new_type(url, export):
    export({"id": [1]}, key=("id",))
    export({"id": ["A1"]}, key=("id",))
    assert (key_of(url), types_of(url)["id"]) == ("(id)", "text")


def test_new_key_reaches_the_table_and_a_rollback_past_it_still_does(url, tmp_path):
    site, stations = Site(tmp_path / "site", postgis=url), town.stations()
    site.deliver("stations", stations.assign(ref=7), exports=["postgis"])
    site.settle()
    site.deliver("stations", stations.assign(ref=range(120)))
    site.settle()
    site.configure(stations={"key": "REF"})
    site.settle()
    assert key_of(url, "stations") == "(ref)"
    site.cli("recall", "stations")
    assert "without a primary key" in site.cli("run")
    assert query(url, "SELECT DISTINCT ref FROM stations") == [(7,)]
