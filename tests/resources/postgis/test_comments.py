from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest

from spatial_assets.resources.postgis import session
from tests.resources.postgis.tables import postgis_table
from tests.support.postgres import query
from tests.support.servers import wait_for

recalled = "{} is deprecated".format


def comment_of(url):
    return query(url, "SELECT obj_description('places'::regclass)")[0][0]


def test_our_line_comes_first_and_what_users_wrote_stays(url, export):
    export({"id": [1]})
    query(url, "COMMENT ON TABLE places IS %s", ["Ann's\nspatial-assets: v1\n\n100%"])
    export({"id": [2]}, describe="{}'; --\n%s".format)
    assert comment_of(url) == "spatial-assets: v2'; -- %s\nAnn's\n\n100%"


def test_announcement_is_not_held_up_by_a_reader_and_is_written_once(url, export, monkeypatch):
    monkeypatch.setattr(session, "LOCK_WAIT_S", 1)
    export({"id": [1]})
    writer = "SELECT xmin::text FROM pg_description WHERE objoid = 'places'::regclass"
    with closing(psycopg2.connect(url)) as reader:
        reader.cursor().execute("SELECT * FROM places")
        postgis_table(url).announce(recalled)
    first = query(url, writer)
    postgis_table(url).announce(recalled)
    assert comment_of(url) == "spatial-assets: v1 is deprecated"
    assert query(url, writer) == first


def test_announcement_leaves_a_table_that_is_not_ours(url):
    postgis_table(url).announce(recalled)
    postgis_table(url, schema="missing").announce(recalled)
    query(url, "CREATE TABLE places (); COMMENT ON TABLE places IS 'Theirs'")
    postgis_table(url).announce(recalled)
    postgis_table(url).abandon("postgis")
    assert comment_of(url) == "Theirs"


def test_announcement_during_an_export_is_of_the_new_version(url, export):
    export({"id": [1]})
    with ThreadPoolExecutor(1) as pool:

        def announce_meanwhile():
            pool.submit(postgis_table(url, schema="public").announce, recalled)
            wait_for(lambda: query(url, "SELECT 1 FROM pg_locks WHERE NOT granted"), "it to wait")

        export({"id": [2]}, lock=announce_meanwhile)
    assert comment_of(url) == "spatial-assets: v2 is deprecated"


def test_export_that_lost_the_layers_lock_changes_nothing(url, export):
    export({"id": [1]})
    with pytest.raises(ZeroDivisionError):
        export({"id": [2]}, lock=lambda: 1 / 0)
    assert query(url, "SELECT id FROM places") == [(1,)]
    assert comment_of(url) == "spatial-assets: v1"


def test_abandoned_table_says_so_until_it_is_exported_again(url, export):
    export({"id": [1]}, describe=recalled)
    table = postgis_table(url)
    table.abandon("published/places.gpkg")
    assert table.stamp() == "v1"
    for _ in range(2):
        table.abandon("postgis")
        table.announce(str)
    assert comment_of(url) == (
        "spatial-assets: This table is no longer updated, and recalls do not reach it. "
        "At its last update: v1 is deprecated"
    )
    assert query(url, "SELECT id FROM places") == [(1,)]
    export({"id": [2]})
    assert comment_of(url) == "spatial-assets: v2"


def test_table_is_not_abandoned_when_only_its_spelling_changed(url, export):
    export({"id": [1]})
    export({"id": [2]}, table="places")
    postgis_table(url).abandon("postgis")
    assert comment_of(url) == "spatial-assets: v2"
