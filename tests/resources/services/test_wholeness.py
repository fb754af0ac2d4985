"""A download is one whole state of the layer, or it is not taken."""

import random

import geopandas as gpd
import numpy as np
import pytest

from spatial_assets.resources import limits
from spatial_assets.resources.errors import ServiceError
from tests.support.fetching import fetch, rows_of
from tests.support.services.arcgis import ArcGis
from tests.support.services.base import TRAPS, Refusal, Trap
from tests.support.services.ogcapi import OgcApi
from tests.support.services.socrata import Socrata
from tests.support.services.wfs import Wfs

ROWS, CAP = 137, 20
COLUMNS = ("name", "number")
SERVERS = {
    "arcgis": (ArcGis, {}),
    "arcgis, no edit date": (ArcGis, {"signs_changes": False, "kind": "MapServer"}),
    "arcgis, few ids at once": (ArcGis, {"id_cap": 50}),
    "arcgis, no ids": (ArcGis, {"gives_ids": False, "signs_changes": False}),
    "wfs": (Wfs, {}),
    "wfs, capped count": (Wfs, {"caps_hits": True, "sorts": False}),
    "wfs, no count or ids": (Wfs, {"counts": False, "volatile_ids": True}),
    "wfs 1.1": (Wfs, {"version": "1.1.0", "advertises_cap": True}),
    "ogcapi": (OgcApi, {}),
    "ogcapi, no count": (OgcApi, {"counts": False}),
    "ogcapi, cursor": (OgcApi, {"cursor": True}),
    "socrata": (Socrata, {}),
    "socrata, no edit date": (Socrata, {"signs_changes": False}),
}
PASSING = (
    Trap.http_500, Trap.error_with_200, Trap.cut_off, Trap.cut_off_cleanly, Trap.web_page,
    Trap.throttled,
)  # fmt: skip


def trees(count=ROWS):
    x, y = np.random.default_rng(1).integers(0, 5000, (2, count))
    columns = {"name": [f"tree {n:04}" for n in range(count)], "number": range(count)}
    return gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy(x + 356e3, y + 5645e3), crs=25832)


def serve(server, frame=None, **more):
    kind, options = SERVERS[server]
    return kind(trees() if frame is None else frame, **{"cap": CAP} | options | more)


def outcome(service):
    """Whether it was taken. Fails unless that is a state which the service really had."""
    try:
        fetched = fetch(service.url)
    except ServiceError:
        return False
    assert rows_of(fetched.frame, COLUMNS) in [rows_of(each, COLUMNS) for each in service.states]
    return True


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.slow_cases
def test_each_trap_at_any_page_is_overcome(server):
    chance = random.Random(server)
    for trap in TRAPS:
        # The first, the last, and one between.
        for page in (chance.randint(1, 3), chance.randint(4, 6), chance.randint(7, 10)):
            with serve(server, traps={page: trap}) as service:
                assert outcome(service), (trap, page)


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.slow_cases
def test_many_traps_at_random_pages_give_the_whole_layer_or_none(server):
    chance, taken = random.Random(server), 0
    for _ in range(12):
        traps = {chance.randint(1, 25): chance.choice(TRAPS) for _ in range(chance.randint(2, 8))}
        with serve(server, traps=traps) as service:
            taken += outcome(service)
    assert taken >= 6


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.slow_cases
def test_trap_that_does_not_pass_gives_no_layer(server):
    chance = random.Random(server)
    for trap in (*PASSING, Trap.lost_row, Trap.empty_page, Trap.repeated_page):
        with serve(server, always=(chance.randrange(CAP, ROWS - 5), trap)) as service:
            assert not outcome(service), trap


@pytest.mark.parametrize("server", [name for name in SERVERS if "cursor" not in name])
def test_server_that_ignores_the_offset_gives_no_short_layer(server):
    with serve(server, ignores_offset=True, cap=50) as service:
        # Ranges of ids need no offset.
        assert outcome(service) == (server.startswith("arcgis") and "no ids" not in server)


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("rows", [0, 1, 2, CAP, 100])
def test_layer_of_any_length_is_taken(server, rows):
    with serve(server, trees(rows)) as service:
        assert len(fetch(service.url).frame) == rows


@pytest.mark.parametrize("server", ["arcgis", "wfs", "ogcapi", "socrata"])
@pytest.mark.slow_cases
def test_failed_page_is_retried_without_starting_over(server):
    with serve(server) as service:
        fetch(service.url)
        usual = service.pages
    for trap in PASSING:
        with serve(server, traps={7: trap}) as service:
            assert outcome(service)
        assert service.pages <= usual + 5, trap


@pytest.mark.parametrize("server", ["arcgis", "wfs", "ogcapi", "ogcapi, cursor", "socrata"])
def test_pages_shrink_until_the_server_can_bear_them(server):
    with serve(server, trees(900), cap=1000, heaviest=70) as service:
        assert outcome(service)
    assert service.pages < 45


def test_pages_grow_again_soon_after_an_outage():
    outage = dict.fromkeys(range(3, 13), Trap.http_500)
    with serve("wfs", trees(3000), cap=1000, traps=outage) as service:
        assert outcome(service)
    assert service.pages < 60


@pytest.mark.parametrize("server", ["arcgis", "wfs", "ogcapi", "socrata"])
def test_error_is_given_in_the_servers_words(server):
    with (
        serve(server, always=(60, Trap.error_with_200)) as service,
        pytest.raises(ServiceError, match=r"could not be fetched.*Database connection lost"),
    ):
        fetch(service.url)


@pytest.mark.parametrize("server", SERVERS)
def test_layer_replaced_during_the_download_is_not_mixed_with_the_old(server):
    class Republishing(dict):
        def get(self, page):
            if page == 6:
                service.publish(trees().assign(name=lambda frame: frame.name + " (new)"))

    with serve(server) as service:
        service.traps = Republishing()
        assert rows_of(fetch(service.url).frame, COLUMNS) == rows_of(service.states[-1], COLUMNS)


@pytest.mark.parametrize("server", ["arcgis", "socrata"])
def test_layer_that_is_edited_without_a_break_is_not_taken(server):
    class Editing(dict):
        def get(self, page):
            service.edit(70)

    with serve(server) as service:
        service.traps = Editing()
        with pytest.raises(ServiceError, match="whole in 3 tries: it was edited"):
            fetch(service.url)


@pytest.mark.parametrize("server", SERVERS)
def test_equal_content_has_one_hash_whatever_its_pages_and_times(server):
    with serve(server) as service:
        first = fetch(service.url).content_hash
        service.cap = 33
        service.publish(trees())
        assert fetch(service.url).content_hash == first
        service.edit(100)
        assert fetch(service.url).content_hash != first


@pytest.mark.parametrize("cursor", [False, True])
def test_endless_paging_meets_a_limit(monkeypatch, cursor):
    monkeypatch.setattr(limits, "PAGES", 12)
    with (
        OgcApi(trees(), cap=5, endless=True, cursor=cursor) as service,
        pytest.raises(ServiceError, match="limit of 12"),
    ):
        fetch(service.url)


@pytest.mark.parametrize(
    ("options", "rows", "is_taken"),
    [
        ({"cap": 5000}, 1200, True),
        ({"cap": 5000, "sorts": False}, 1234, True),
        ({"cap": 5000, "sorts": False, "advertises_cap": True}, 1200, True),
        ({"cap": 77, "caps_hits": True}, ROWS, False),
        ({"cap": 77, "caps_hits": True, "sorts": False, "advertises_cap": True}, ROWS, False),
        ({"cap": 100, "counts": False, "sorts": False}, ROWS, False),
    ],
)
def test_wfs_without_paging_is_taken_only_if_one_reply_holds_it(options, rows, is_taken):
    with Wfs(trees(rows), version="1.1.0", ignores_offset=True, **options) as service:
        assert outcome(service) == is_taken


def test_arcgis_reply_that_says_it_is_cut_is_never_the_layer():
    class Bare(ArcGis):
        def _layer(self, number):
            return super()._layer(number) | {"maxRecordCount": 1000}

        def _query(self, query):
            if "returnCountOnly" in query:
                raise Refusal(400, "Unable to complete operation.")
            return super()._query(query)

    with Bare(trees(), cap=37, gives_ids=False, can_page=False) as service:
        assert not outcome(service)


def test_arcgis_with_a_lower_limit_than_it_says_and_no_order_is_taken():
    class Unordered(ArcGis):
        def _layer(self, number):
            return super()._layer(number) | {"maxRecordCount": 1000}

        def cut(self, matched, start, size):
            return super().cut(matched[::-1], start, size)

    with Unordered(trees(600), cap=37) as service:
        assert outcome(service)


def test_arcgis_join_that_repeats_its_ids_is_taken():
    with ArcGis(trees(), cap=CAP) as service:
        service.content.ids[:] = [n // 3 for n in range(ROWS)]
        assert outcome(service)
        service.always = 50, Trap.lost_row
        assert not outcome(service)


def test_wfs_column_called_id_need_not_be_unique():
    with Wfs(trees().assign(Id=0), cap=CAP) as service:
        assert outcome(service)
    assert service.requests[-2].query["sortBy"] == "Id,name,number"
