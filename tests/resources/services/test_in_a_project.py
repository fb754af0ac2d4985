"""A service as a layer's source: through the gate, the sensors and the commands."""

import logging
import time

import dagster as dg
import pytest
import yaml

from spatial_assets.demo import town
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.sources.web import client, redirects
from spatial_assets.sensors import delivery
from tests.support.daemon import Daemon
from tests.support.fetching import fetch
from tests.support.services.arcgis import ArcGis
from tests.support.services.base import Trap
from tests.support.services.ogcapi import OgcApi
from tests.support.services.socrata import Socrata
from tests.support.services.wfs import Wfs
from tests.support.web import publisher

STATIONS = town.stations(120)
TOKEN = "t0ken-s3cret-0123456789"


@pytest.mark.parametrize("kind", [ArcGis, Wfs, OgcApi])
@pytest.mark.slow_cases
def test_service_that_answers_in_another_crs_under_the_old_label_is_blocked(site, kind):
    with kind(STATIONS, cap=50) as service:
        site.configure(stations={"source": service.url})
        site.settle()
        service.publish(STATIONS.to_crs(3857), label=27700)
        assert "repair stations --crs EPSG:3857" in site.settle(status=1)
    assert site.read("stations").to_crs(27700).geometry.x.max() == pytest.approx(
        STATIONS.geometry.x.max()
    )


@pytest.mark.parametrize("kind", [ArcGis, Socrata])
def test_unchanged_edit_date_means_no_download_and_equal_content_no_arrival(site, kind):
    with kind(STATIONS, cap=50) as service:
        site.configure(stations={"source": service.url})
        site.settle()
        pages = service.pages
        site.settle()
        assert service.pages == pages
        service.cap = 70
        service.publish(STATIONS)
        site.settle()
        assert service.pages > pages
    assert site.ledger_rows()["arrivals"] == 1


def test_broken_page_is_a_failure_to_fetch_and_the_last_version_stays(site):
    with ArcGis(STATIONS, cap=50) as service:
        site.configure(stations={"source": service.url})
        site.settle()
        service.publish(STATIONS[:110])
        service.always = 70, Trap.error_with_200
        assert "Database connection lost" in site.settle(status=2)
        assert [incident["kind"] for incident in site.status()["incidents"]] == ["failure"]
        assert len(site.read("stations")) == 120
        service.always = None
        site.settle()
    assert len(site.read("stations")) == 110


def test_error_sent_as_a_plain_download_is_a_failure_to_fetch(site):
    with publisher() as web:
        url = web.offer("/a.geojson", b'{"error": {"code": 403, "message": "Item is private."}}')
        site.configure(stations={"source": url})
        assert 'The server says: "Item is private."' in site.settle(status=2)
    assert [incident["kind"] for incident in site.status()["incidents"]] == ["failure"]


def test_token_is_never_shown_or_stored_even_if_the_server_repeats_it(site, monkeypatch, caplog):
    class Echoing(OgcApi):
        def _link(self, rel, path, *rest):
            return super()._link(rel, f"{path}&access={TOKEN}", *rest)

        def error(self, status, message):
            return super().error(status, f"{message} for Bearer {TOKEN}")

    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("TOKEN", TOKEN + "\n")
    with Echoing(STATIONS, cap=50, token=TOKEN) as service:
        headers = {"Authorization": "Bearer ${TOKEN}"}
        site.configure(stations={"source": service.url + "?apikey=s3cret", "headers": headers})
        shown = [site.cli("run"), repr(site.project.config), repr(site.project.sources)]
        service.publish(STATIONS.to_crs(3857), label=27700)
        shown.append(site.cli("run", status=1))
        service.always = 0, Trap.error_with_200
        shown += [site.cli("run", status=2), site.cli("history", "stations")]
        site.cli("evidence", "stations", "-o", site.root / "page.html")
    assert all(request.query["apikey"] == "s3cret" for request in service.requests)
    assert "Database connection lost for Bearer ***" in shown[-2]
    assert "s3cret" not in "".join(shown) + caplog.text
    stored = [path for path in site.root.rglob("*") if path.is_file() and path != site.config]
    assert [path for path in stored if b"s3cret" in path.read_bytes()] == []


def test_value_that_equals_a_header_is_published_as_it_came():
    with OgcApi(STATIONS.assign(tenant=TOKEN, link="?key=s3cret")) as service:
        read = fetch(service.url + "?key=s3cret", headers={"X-Tenant": TOKEN}).frame
    assert (read["tenant"][0], read["link"][0]) == (TOKEN, "?key=s3cret")


def test_key_in_a_wfs_address_is_not_archived(site):
    with Wfs(STATIONS, cap=50) as service:
        site.configure(stations={"source": service.url + "&code=s3cret"})
        site.settle()
    assert not any(b"s3cret" in page.read_bytes() for page in site.root.rglob("page-*"))
    assert all(request.query["code"] == "s3cret" for request in service.requests)


def test_first_run_downloads_each_layer_once(site):
    with ArcGis(STATIONS, signs_changes=False, others=["b", "c"]) as service:
        site.configure(**{f"layer{n}": {"source": f"{service.url[:-1]}{n}"} for n in range(3)})
        site.settle()
    assert service.pages == 3


def test_headers_go_to_the_origin_alone_through_redirects_and_links(tmp_path):
    headers = {"X-Api-Key": TOKEN}
    with publisher() as web, publisher() as other:
        content = STATIONS.to_json(to_wgs84=True).encode()
        other.redirect("/hop", web.offer("/b.geojson", content))
        fetch(web.redirect("/a.geojson", other.origin + "/hop"), headers=headers)
    assert {request.headers["X-Api-Key"] for request in web.requests} == {TOKEN}
    assert {request.headers["X-Api-Key"] for request in other.requests} == {None}

    with OgcApi(STATIONS, cap=50) as mirror, OgcApi(STATIONS, cap=50) as service:
        service.next_origin = mirror.origin
        assert len(fetch(service.url + "?key=s3cret", headers=headers).frame) == 120
    assert {request.headers["X-Api-Key"] for request in mirror.requests} == {None}


@pytest.mark.parametrize("cursor", [False, True])
def test_link_from_a_public_host_to_a_private_one_is_not_followed(monkeypatch, cursor):
    # Both servers are on loopback, so one of them has to be declared public.
    monkeypatch.setattr(redirects, "is_public", lambda address: str(address) == "127.0.0.2")
    with OgcApi(STATIONS) as inner, OgcApi(STATIONS, host="127.0.0.2", cap=50) as public:
        public.next_origin, public.cursor = inner.origin, cursor
        with pytest.raises(ServiceError, match=r"links to 127\.0\.0\.1, a private"):
            fetch(public.url)
    assert inner.requests == []


@pytest.mark.parametrize("status", [202, 429, 503])
def test_server_that_asks_for_a_wait_gets_it(status):
    times = []

    def answer(request):
        times.append(time.monotonic())
        if web.count("GET") < 2:
            request.reply(status, b'{"status": "Pending"}', {"Retry-After": "1"})
        else:
            request.reply(200, STATIONS.to_json(to_wgs84=True).encode())

    with publisher() as web:
        web.replies["/a.geojson"] = answer
        assert len(fetch(web.origin + "/a.geojson").frame) == 120
    assert times[-1] - times[-2] >= 1


def test_server_that_asks_for_too_long_a_wait_is_left_alone():
    with publisher() as web:
        web.replies["/a.zip"] = lambda request: request.reply(429, b"", {"Retry-After": "86400"})
        with pytest.raises(ServiceError, match="asks us to wait 86,400 s"):
            fetch(web.origin + "/a.zip")
    assert web.count("GET") == 1


@pytest.fixture
def daemon(site):
    site.settings["poll_every"] = "0s"
    site.deliver("wards", town.wards())
    with dg.DagsterInstance.ephemeral() as instance:
        yield lambda: Daemon(site, instance)


def test_sensor_asks_a_publisher_only_at_its_interval(site, daemon, monkeypatch):
    with ArcGis(STATIONS, cap=50) as service:
        site.configure(stations={"source": service.url})
        sensors = daemon()
        sensors.come_to_rest(sensors.take_steps)
        assert len(site.read("stations")) == 120
        service.publish(STATIONS[:110])
        asked = len(service.requests)
        assert sensors.come_to_rest(sensors.take_steps) == []
        assert len(service.requests) == asked

        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 15 * 60)
        assert sensors.come_to_rest(sensors.take_steps) == [{"stations"}]
        assert len(site.read("stations")) == 110

        site.configure(stations={"poll_every": "0s"})
        service.publish(STATIONS[:100])
        assert sensors.come_to_rest(sensors.take_steps) == [{"stations"}]
        pages = service.pages
        assert sensors.is_idle()
        assert service.pages == pages


def test_silent_host_holds_up_no_other_source_and_starts_no_download(site, daemon, monkeypatch):
    with publisher() as web:
        url = web.offer("/a.geojson", STATIONS.to_json(to_wgs84=True).encode())
        site.configure(stations={"source": url, "poll_every": "0s"})
        sensors = daemon()
        sensors.come_to_rest(sensors.take_steps)
        web.replies["/a.geojson"] = lambda _: web.closing.wait()
        site.deliver("wards", town.wards()[1:])
        with monkeypatch.context() as patch:
            patch.setattr(delivery, "PUBLISHERS_BUDGET_S", 0)
            assert sensors.come_to_rest(sensors.take_steps) == [{"wards"}]
        monkeypatch.setattr(client, "STAMP_TIMEOUT_S", 0.05)
        assert sensors.come_to_rest(sensors.take_steps) == []


def test_check_takes_an_address(site):
    site.deliver("wards", town.wards())
    with Wfs(STATIONS, cap=50, token=TOKEN, others=["parks"]) as service:
        words = ["check", service.url, "-H", f"Authorization: Bearer {TOKEN}"]
        assert "town:stations (Stations), town:parks" in site.cli(*words, status=2)
        assert "passed. 120 features read" in site.cli(*words, "--layer", "parks")
        service.publish(STATIONS.to_crs(3857), label=27700)
        assert "EPSG:3857" in site.cli(
            *words, "--layer", "parks", "--near", "Leicester, GB", status=1
        )


def test_init_writes_a_layer_for_each_of_a_services_and_no_secret(site, monkeypatch):
    with ArcGis(STATIONS, cap=50, token=TOKEN, others=["Play Areas"]) as service:
        address = service.url.removesuffix("/0") + "?token=s3cret"
        told = site.cli("init", address, "-H", f"Authorization: Bearer {TOKEN}")
        assert "Set SOURCE_TOKEN, AUTHORIZATION in the environment" in told
        assert "s3cret" not in told + site.config.read_text()
        assert [*yaml.safe_load(site.config.read_text())["layers"]] == ["stations", "play_areas"]
        monkeypatch.setenv("AUTHORIZATION", f"Bearer {TOKEN}")
        monkeypatch.setenv("SOURCE_TOKEN", "s3cret")
        site.settle()
    assert len(site.read("play_areas")) == 120


@pytest.mark.parametrize("login", ["s3cret", "s3cret:", "s3cret:x-oauth", "reader:s3cret"])
def test_init_writes_no_part_of_a_web_login(site, login):
    with ArcGis(STATIONS, cap=50) as service:
        told = site.cli("init", service.url.replace("//", f"//{login}@"))
    assert "Set SOURCE_USER" in told
    assert "s3cret" not in told + site.config.read_text()
