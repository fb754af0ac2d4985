"""`link`: the delivery is whatever a page, a feed or a dataset links to now."""

import json
from datetime import UTC, datetime

import pytest

from spatial_assets.demo import town
from spatial_assets.layers.source import SourceLayer
from spatial_assets.resources.errors import DeliveryError, ServiceError
from spatial_assets.resources.sources.web import redirects
from tests.support import manual
from tests.support.services.arcgis import ArcGis
from tests.support.web import publisher

ITEM = "0123456789abcdef" * 2


@pytest.fixture
def portal():
    with publisher() as server:
        yield server


def page(*links):
    return "".join(f'<li><a href="{url}"><b>{text}</b></a>' for url, text in links).encode()


def fetched(tmp_path, address, **settings):
    source = SourceLayer(source=address, **settings).open_source(tmp_path)
    snapshot = source.snapshot(tmp_path / "snapshot")
    assert snapshot.stamp == source.stamp()
    return snapshot.path


def test_example_of_the_manual_follows_each_new_release(site, portal, tmp_path):
    text = manual.example("publishers.md", "parcels_*.zip")
    manual.configure(site, manual.substituted(text, {"https://example.org": portal.origin}))
    links = [("mailto:gis@example.org", "parcels_9999.zip"), ("../docs/parcels_2099.pdf", "")]
    for year, count in ((2023, 100), (2024, 120)):
        file = town.deliver(town.stations()[:count], tmp_path / "parcels.zip")
        portal.offer(f"/files/parcels_{year}.zip", file.read_bytes())
        links.insert(1, (f"../files/parcels_{year}.zip#top", "Download"))
        portal.offer("/open-data/parcels", page(*links))
        site.settle()
        assert len(site.read("parcels")) == count

    del links[1]
    portal.offer("/open-data/parcels", page(*links))
    said = " ".join(site.settle(status=1).split())
    assert "parcels_2023.zip, which is an older release than parcels_2024.zip" in said
    assert len(site.read("parcels")) == 120
    site.cli("accept", "parcels")
    site.settle()
    assert len(site.read("parcels")) == 100


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (("/a_v9.csv", ""), ("/a_v10.csv", "")),
        (("/a_2023-12.csv", ""), ("/a_2024-02.csv", "")),
        (("/a_31.12.2023.csv", ""), ("/a_01.02.2024.csv", "")),
        (("/7/a.csv", "As of September 2024"), ("/3/a.csv", "As of October 2024")),
        (("/2024/09/a.csv", ""), ("/2024/10/a.csv", "")),
        (("/a_2015_2023.csv", ""), ("/a_2010_2024.csv", "")),
        (("/a_2021_Dec2022.csv", ""), ("/a_2021_Jul2024.csv", "")),
        (("/a_31.12.23.csv", ""), ("/a_15.01.24.csv", "")),
        (("/a_Mai_2024.csv", ""), ("/a_Oktober_2024.csv", "")),
        (("/a_z.csv", ""), ("/a_b.csv", "")),
    ],
)
def test_newest_is_told_by_names_and_only_then_by_dates(tmp_path, portal, older, newer):
    has_dates = older[0] == "/a_z.csv"
    for (path, _), is_newer in ((older, False), (newer, True)):
        year = 2020 + (is_newer == has_dates)
        portal.offer(path, f"n\n{is_newer}".encode(), Last_Modified=f"Wed, 01 Jan {year} 0:00 GMT")
    address = portal.offer("/", page(older, newer, older))
    assert fetched(tmp_path, address, link="A*.csv", matches="newest").read_text() == "n\nTrue"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"link": "*.csv"}, "set `matches: newest`"),
        ({"link": "*.csv", "matches": "newest"}, "no name or date shows which"),
        ({"link": "*.zip"}, "no link that matches .* It links to: north.csv, south.csv"),
    ],
)
def test_link_that_means_no_single_file_is_refused(tmp_path, portal, settings, words):
    files = [(portal.offer(f"/{name}.csv", b"n\n1"), name) for name in ("north", "south")]
    with pytest.raises(DeliveryError, match=words):
        fetched(tmp_path, portal.offer("/", page(*files)), **settings)


def test_all_links_are_parts_even_under_one_name(site, portal):
    files = [(portal.offer(f"/{n}/get", f"lon,lat\n9.{n},50".encode()), f"Part {n}") for n in "123"]
    site.configure(
        all={"source": portal.offer("/", page(*files)), "link": "part *", "matches": "all"}
    )
    site.settle()
    assert sorted(site.read("all").geometry.x) == [9.1, 9.2, 9.3]


def test_feed_and_ckan_dataset_give_their_own_dates(tmp_path, portal):
    files = {
        year: portal.offer(f"/{name}.csv", f"{year}".encode())
        for year, name in enumerate("bac", 2021)
    }
    dates = {year: datetime(year, 1, 1, tzinfo=UTC).isoformat() for year in files}
    entries = "".join(
        f'<entry><title>Wells</title><updated>{dates[year]}</updated><link href="{url}"/>'
        f'<link rel="describedby" href="/about"/></entry>'
        for year, url in files.items()
    )
    feed = f'<?xml version="1.0"?><feed xmlns="http://www.w3.org/2005/Atom">{entries}</feed>'
    resources = [
        {"url": url, "name": "Wells", "created": dates[y][:19]} for y, url in files.items()
    ]
    portal.offer(
        "/api/3/action/package_show", json.dumps({"result": {"resources": resources}}).encode()
    )
    for name, address in (
        ("feed", portal.offer("/feed", feed.encode())),
        ("ckan", f"{portal.origin}/de/dataset/wells"),
    ):
        assert (
            fetched(tmp_path / name, address, link="wells", matches="newest").read_text() == "2023"
        )


def test_token_and_login_stay_with_the_origin(tmp_path, portal):
    with publisher() as other:
        address = portal.offer(
            "/", page((other.offer("/a.csv", b"n\n1"), ""), (portal.offer("/b.csv", b"n\n2"), ""))
        )
        address = address.replace("//", "//ann:secret@")
        for name in "ab":
            fetched(tmp_path / name, address, link=f"{name}.csv", headers={"X-Key": "secret"})
    assert {(r.headers["X-Key"], r.headers["Authorization"]) for r in other.requests} == {
        (None, None)
    }
    assert all(r.headers["X-Key"] and r.headers["Authorization"] for r in portal.requests)


def test_link_has_the_guard_of_a_redirect(tmp_path, portal, monkeypatch):
    monkeypatch.setattr(redirects, "is_public", lambda address: str(address) == "127.0.0.1")
    with publisher("127.0.0.2") as private:
        address = portal.offer("/", page((private.offer("/a.csv", b"n\n1"), "")))
        with pytest.raises(ServiceError, match="a private or link-local address"):
            fetched(tmp_path, address, link="a.csv")
    assert private.requests == []


def test_arcgis_item_stands_for_its_service_or_its_file(site, portal, tmp_path):
    address, item = (
        f"{portal.origin}/portal/home/item.html?id={ITEM}",
        f"/portal/sharing/rest/content/items/{ITEM}",
    )
    with ArcGis(town.stations(), others=["b"]) as service:
        portal.offer(item, json.dumps({"url": service.url.removesuffix("/0")}).encode())
        site.configure(stations={"source": f"{address}&sublayer=1"})
        site.settle()
    assert len(site.read("stations")) == 120
    assert service.requests[-1].path.endswith("/1/query")

    portal.offer(item, b'{"type": "CSV", "name": "a.csv", "url": null}')
    portal.offer(f"{item}/data", b"lon,lat\n9,50")
    assert fetched(tmp_path, address).suffix == ".csv"
    portal.offer(item, b'{"type": "Web Map"}')
    with pytest.raises(DeliveryError, match="is a Web Map"):
        fetched(tmp_path, address)
