"""Honest servers with habits of their own, and addresses as people paste them."""

import json
import random
import re
from dataclasses import replace

import pytest

from spatial_assets import ConfigError
from spatial_assets.demo import town
from tests.support.fetching import fetch, rows_of
from tests.support.services.arcgis import ArcGis
from tests.support.services.loopback import Reply, serving
from tests.support.services.ogcapi import OgcApi
from tests.support.services.socrata import Socrata
from tests.support.services.wfs import Wfs
from tests.support.shapes import scatter

STATIONS = town.stations(25).assign(note="two\nlines")


def editing(kind, edit):
    """A server of this kind, each of whose replies is what `edit(request, reply)` makes of it."""

    class Edited(kind):
        def route(self, request):
            return edit(request, super().route(request))

    return Edited


def replacing(old, new):
    return lambda _, reply: replace(reply, body=re.sub(old, new, reply.body))


def assert_whole(read, frame=STATIONS):
    assert rows_of(read, ["station", "note"]) == rows_of(frame, ["station", "note"])


def test_arcgis_that_keeps_to_no_order_gives_the_same_delivery_each_time():
    chance = random.Random(0)

    def shuffled(_, reply):
        parsed = json.loads(reply.body)
        chance.shuffle(parsed.get("features", []))
        return replace(reply, body=json.dumps(parsed))

    with editing(ArcGis, shuffled)(STATIONS, cap=7) as service:
        first, second = fetch(service.url), fetch(service.url)
        assert any("orderByFields" in request.query for request in service.requests)
    assert_whole(first.frame)
    assert first.content_hash == second.content_hash


def test_arcgis_is_sent_a_pasted_filter_that_we_do_not_know():
    with ArcGis(STATIONS, cap=7) as service:
        fetch(f"{service.url}/query?rangeValues=floor&returnGeometry=false&outSR=3857&f=html")
        queries = [request.query for request in service.requests if request.path.endswith("query")]
    assert {query["rangeValues"] for query in queries} == {"floor"}
    assert not any("false" in query.values() or "3857" in query.values() for query in queries)


@pytest.mark.parametrize("pasted", ["text=Mill", "returnDistinctValues=true", "outStatistics=[1]"])
def test_arcgis_filter_that_cannot_be_kept_is_refused_by_name(pasted):
    name = pasted.partition("=")[0].lower()
    with ArcGis(STATIONS) as service, pytest.raises(ConfigError, match=f"`{name}`"):
        fetch(f"{service.url}/query?{pasted}")


@pytest.mark.parametrize("kind", [ArcGis, OgcApi, Socrata])
def test_line_break_that_a_server_leaves_unescaped_is_kept(kind):
    with editing(kind, replacing(rb"\\n", b"\n"))(STATIONS.to_crs(4326), cap=7) as service:
        assert_whole(fetch(service.url).frame)


def test_ogc_api_that_answers_422_to_a_large_limit_is_asked_for_less():
    def strict(request, reply):
        return Reply("{}", status=422) if int(request.query.get("limit", 0)) > 10 else reply

    with editing(OgcApi, strict)(STATIONS) as service:
        assert_whole(fetch(service.url).frame)


def test_wfs_that_sorts_only_within_a_page_is_read_in_its_own_order():
    class SortsEachPage(Wfs):
        def _sorted(self, order):
            return self.content.everything

        def _features(self, page, name, query):
            page.rows = page.rows[::-1] if query.get("sortby") else page.rows
            return super()._features(page, name, query)

    with SortsEachPage(STATIONS, cap=7) as service:
        assert_whole(fetch(service.url).frame)


@pytest.mark.parametrize(
    ("name", "code", "crs"),
    [("ETRS89_UTM32*DE_DHHN2016_NH", 25832, "EPSG:25832"), ("DE_OTHER", 25832, None)],
)
def test_wfs_may_name_its_crs_as_the_german_survey_does(name, code, crs):
    class AdV(Wfs):
        def _srs_name(self, version):
            return f"urn:adv:crs:{name}"

        def _frame_of_reference(self, query):
            return self.content.crs, query["srsname"], False

    with AdV(STATIONS.to_crs(code)) as service:
        read = fetch(service.url).frame
    assert read.crs == crs
    assert_whole(read.set_crs(code), STATIONS.to_crs(code))


class LongitudeFirst(Wfs):
    """It answers a URN with the short label, and with x first."""

    def _frame_of_reference(self, query):
        return self.content.crs, "EPSG:4326", False


def test_wfs_axes_are_told_by_all_its_points_and_not_by_the_first():
    nigeria = scatter(25, (3.4, 4.9, 13.1, 13)).assign(station=range(25), note="")
    nigeria = nigeria.iloc[(nigeria.geometry.x - nigeria.geometry.y).abs().argsort()]
    with LongitudeFirst(nigeria.assign(station=range(25), note="a")) as service:
        assert_whole(fetch(service.url).frame, nigeria.assign(station=range(25), note="a"))


def test_wfs_whose_axes_fit_both_ways_waits_for_the_setting_that_is_printed(site):
    nigeria = scatter(200, (7, 7, 11, 11))
    with LongitudeFirst(nigeria.assign(station=range(200))) as service:
        site.configure(sites={"source": service.url})
        printed = site.settle(status=1)
        assert "`override: {declared: EPSG:4326, actual: EPSG:4326, swap_axes: true}`" in printed
        site.configure(sites={"override": {"declared": 4326, "actual": 4326, "swap_axes": True}})
        site.settle()
    assert site.read("sites").geom_equals_exact(nigeria, 1e-9).all()


def test_socrata_replica_that_lags_is_fetched_again_once_it_has_caught_up(site):
    headers = {"X-SODA2-Data-Out-Of-Date": "true"}
    lagging = editing(Socrata, lambda _, reply: replace(reply, headers=headers))
    with lagging(STATIONS.to_crs(4326)) as service:
        site.configure(stations={"source": service.url})
        site.settle()
        behind, edited_at = site.project.sources["stations"].stamp(), service.edited_at
        service.publish(STATIONS.to_crs(4326).assign(note="closed"))
        service.edited_at, headers = edited_at, {}
        assert site.project.sources["stations"].stamp() != behind  # which is what a sensor sees
        site.settle()
    assert set(site.read("stations")["note"]) == {"closed"}


def test_socrata_location_keeps_its_address():
    def as_location(_, reply):
        parsed = json.loads(reply.body)
        for row in parsed if isinstance(parsed, list) else ():
            for name, value in row.items():
                if isinstance(value, dict):
                    x, y = map(str, value["coordinates"])
                    address = json.dumps({"address": "4 Mill Street", "city": "", "zip": "00420"})
                    row[name] = {"longitude": x, "latitude": y, "human_address": address}
        return replace(reply, body=json.dumps(parsed))

    with editing(Socrata, as_location)(STATIONS.to_crs(4326)) as service:
        read = fetch(service.url).frame
    assert_whole(read)
    assert read.filter(regex="_(address|zip)$").iloc[0].tolist() == ["4 Mill Street", "00420"]


@pytest.mark.parametrize("otherwise", [Reply("", status=404), Reply("<html>Welcome</html>")])
def test_download_whose_path_looks_like_a_socrata_page_is_downloaded(otherwise):
    file = Reply(STATIONS.to_crs(4326).to_json(drop_id=True))
    with serving(lambda request: file if "export" in request.path else otherwise) as origin:
        assert_whole(fetch(f"{origin}/api/export/bike-lane").frame)


def test_filter_goes_with_every_page_although_the_servers_link_leaves_it_out():
    def without_filter(_, reply):
        return replace(reply, body=re.sub(rb"tag=a&?", b"", reply.body))

    with editing(OgcApi, without_filter)(STATIONS, cap=7) as service:
        assert_whole(fetch(service.url + "/items?tag=a").frame)
        pages = [each for each in service.requests if each.path.endswith("/items")]
    assert {each.query.get("tag") for each in pages} == {"a"}
