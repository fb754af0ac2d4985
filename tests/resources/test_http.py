import gzip
import json
import logging
import shutil
import ssl
from ipaddress import ip_address
from pathlib import Path

import pytest
from werkzeug.serving import make_ssl_devcert

from spatial_assets.demo import town
from spatial_assets.resources.errors import DeliveryError, ServiceError, StillArrivingError
from spatial_assets.resources.sources.http import HttpSource
from spatial_assets.resources.sources.web import client, redirects
from spatial_assets.resources.sources.web.redirects import may_follow
from tests.support.web import publisher

CONTENT = b"0123456789" * 10_000


@pytest.fixture(autouse=True)
def _direct_and_without_pauses(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(client, "PAUSES_S", (0,) * len(client.PAUSES_S))


@pytest.fixture
def web():
    with publisher() as server:
        yield server


@pytest.fixture
def stations(tmp_path):
    return lambda count: town.deliver(town.stations(count), tmp_path / "made.gpkg").read_bytes()


def test_unchanged_etag_means_no_download(web, site, stations):
    content = stations(120)
    url = web.offer("/stations.gpkg", content, ETag='"1"', Last_Modified="Mon")
    site.configure(stations={"source": url})
    site.settle()
    web.offer("/stations.gpkg", content, ETag='W/"1-gzip"', Last_Modified="Tue")
    site.settle()
    assert web.count("GET") == 1
    web.offer("/stations.gpkg", stations(125))
    site.settle()
    assert len(site.read("stations")) == 125


def test_change_is_found_on_a_server_that_gives_no_sign_of_it(web, site, stations):
    for count in (120, 121):
        url = web.offer("/wfs", stations(count), Content_Type="application/geopackage+sqlite3")
        site.configure(stations={"source": url + "?request=GetFeature"})
        site.settle()
        assert len(site.read("stations")) == count


def test_link_signed_for_get_alone_still_shows_its_etag(web, tmp_path):
    web.replies["/a.zip"] = lambda request: (
        request.reply(200, CONTENT, {"ETag": '"1"'})
        if request.command == "GET"
        else request.reply(403)
    )
    source = HttpSource(web.origin + "/a.zip")
    assert source.stamp().exact
    assert source.stamp() == source.snapshot(tmp_path).stamp


def test_stale_reply_from_a_cache_is_not_taken_for_the_new_file(web, tmp_path):
    web.replies["/a.zip"] = lambda request: request.reply(200, CONTENT, {"ETag": request.command})
    source = HttpSource(web.origin + "/a.zip")
    assert source.snapshot(tmp_path).stamp != source.stamp()


def cut_off(request):
    request.reply(200, CONTENT[:500], {"Content-Length": len(CONTENT)})


def cut_off_in_chunks(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n")


def overloaded(request):
    request.reply(503)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(cut_off, "cut off"), (cut_off_in_chunks, "cut off"), (overloaded, "HTTP 503")],
)
def test_faults_are_retried_a_bounded_number_of_times(web, tmp_path, fault, reason):
    def answer(request):
        failing = request.command == "GET" and web.count("GET") <= 6
        fault(request) if failing else request.reply(200, CONTENT)

    web.replies["/a.zip"] = answer
    source = HttpSource(web.origin + "/a.zip")
    with pytest.raises(ServiceError, match=reason):
        source.snapshot(tmp_path)
    assert (web.count("GET"), [*tmp_path.iterdir()]) == (4, [])
    assert source.snapshot(tmp_path).path.read_bytes() == CONTENT


def test_silent_server_is_given_up_on(web, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT_S", (10, 0.1))
    monkeypatch.setattr(client, "STAMP_TIMEOUT_S", 0.5)
    web.replies["/a.zip"] = lambda _: web.closing.wait()
    with pytest.raises(ServiceError, match="did not answer in time"):
        HttpSource(web.origin + "/a.zip").snapshot(tmp_path)


def test_server_too_slow_for_a_look_can_still_deliver(web, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "STAMP_TIMEOUT_S", 0.5)
    web.replies["/a.zip"] = lambda request: (
        request.reply(200, CONTENT) if request.command == "GET" else web.closing.wait()
    )
    snapshot = HttpSource(web.origin + "/a.zip").snapshot(tmp_path)
    assert (snapshot.path.read_bytes(), snapshot.stamp.exact) == (CONTENT, False)


def test_dripping_download_is_given_up_on(web, tmp_path, monkeypatch):
    def drip(request):
        request.reply(200, b"", {"Content-Length": 10**9})
        while not web.closing.wait(0.02):
            request.wfile.write(b"x")

    monkeypatch.setattr(client, "SLOW_START_S", 0.1)
    web.replies["/a.zip"] = drip
    with pytest.raises(ServiceError, match="did not answer in time"):
        HttpSource(web.origin + "/a.zip").snapshot(tmp_path)


def test_missing_file_is_a_missing_delivery(web):
    with pytest.raises(DeliveryError, match=r"nothing is at http://.*/a\.zip"):
        HttpSource(web.origin + "/a.zip").stamp()


@pytest.mark.parametrize(("name", "kept"), [("a.geojson", bytes), ("a.geojson.gz", gzip.compress)])
def test_saved_file_is_what_its_name_says(web, tmp_path, name, kept):
    url = web.offer(f"/{name}", gzip.compress(CONTENT), Content_Encoding="gzip")
    saved = HttpSource(url).snapshot(tmp_path).path.read_bytes()
    assert saved[10:] == kept(CONTENT)[10:]  # gzip's header has the time in it


@pytest.mark.parametrize("media", ["text/plain", "application/octet-stream", "text/csv"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_one_page_of_a_reply_is_refused_whatever_its_media_type(web, site, media, pack):
    page = json.loads(town.stations(5).to_json(to_wgs84=True)) | {"exceededTransferLimit": True}
    url = web.offer("/query", pack(json.dumps(page).encode()), Content_Type=media)
    site.configure(stations={"source": url})
    assert "exceededTransferLimit is true" in site.settle(status=2)


@pytest.mark.parametrize(
    "ending", [".gpkg", ".fgb", ".parquet", ".zip", ".kml", ".gml", ".geojsonl", ".csv", ".xlsx"]
)
def test_reply_without_a_name_is_named_by_its_content(web, tmp_path, ending):
    layer, made = town.stations(5).to_crs(4326), tmp_path / f"made{ending}"
    if ending in (".csv", ".xlsx"):
        table = layer.get_coordinates()
        table.to_csv(made) if ending == ".csv" else table.to_excel(made)
    else:
        town.deliver(layer, made)
    url = web.offer("/export.php", made.read_bytes(), Content_Type="application/json")
    assert HttpSource(url).snapshot(tmp_path / "got").path.name == f"delivery{ending}"


@pytest.mark.parametrize(
    ("path", "headers", "name"),
    [
        ("/roads.tar.gz", {"Content_Encoding": "gzip"}, "roads.tar.gz"),
        ("/roads.gz", {}, "roads.tar.gz"),
        ("/export", {}, "delivery.tar.gz"),
        ("/export", {"Content_Encoding": "gzip"}, "delivery.tar"),
    ],
)
def test_packed_reply_keeps_both_its_suffixes(web, tmp_path, path, headers, name):
    folder = town.deliver(town.wards(), tmp_path / "made" / "wards.shp").parent
    packed = Path(shutil.make_archive(folder, "gztar", folder)).read_bytes()
    saved = HttpSource(web.offer(path, packed, **headers)).snapshot(tmp_path / "got").path
    assert saved.name == name
    assert saved.read_bytes() == (packed if saved.name.endswith("gz") else gzip.decompress(packed))


def test_offered_file_name_cannot_leave_the_folder(web, tmp_path):
    url = web.offer("/get", CONTENT, Content_Disposition='attachment; filename="../../b.zip"')
    assert HttpSource(url).snapshot(tmp_path).path == tmp_path / "b.zip"


def test_bare_shapefile_comes_with_its_parts_and_only_as_one_set(web, site, tmp_path):
    for part in town.deliver(town.wards(), tmp_path / "made" / "wards.shp").parent.iterdir():
        web.offer(f"/{part.name}", part.read_bytes())
    site.configure(wards={"source": web.origin + "/wards.shp"})
    site.settle()
    assert site.read("wards")["ward"].tolist() == [*town.WARDS]
    web.replies["/wards.dbf"] = lambda request: request.reply(200, b"", {"ETag": web.count("GET")})
    with pytest.raises(StillArrivingError):
        site.project.sources["wards"].snapshot(tmp_path / "again")


def test_https_checks_the_certificate_against_the_hosts_name(tmp_path, monkeypatch):
    certificate, key = make_ssl_devcert(str(tmp_path / "tls"), host="localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with publisher(tls=context) as web:
        web.offer("/a.zip", CONTENT)
        by_name = HttpSource(f"https://localhost:{web.server_port}/a.zip")
        with pytest.raises(ServiceError, match="TLS certificate"):
            by_name.stamp()
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", certificate)
        assert by_name.snapshot(tmp_path).path.read_bytes() == CONTENT
        assert web.requests[-1].headers["Host"] == f"localhost:{web.server_port}"
        with pytest.raises(ServiceError, match="TLS certificate"):
            HttpSource(f"https://127.0.0.1:{web.server_port}/a.zip").stamp()


def test_redirect_from_a_public_host_to_a_private_one_is_not_followed(web, tmp_path, monkeypatch):
    # Both servers are on loopback, so one of them has to be declared public.
    monkeypatch.setattr(redirects, "is_public", lambda address: str(address) == "127.0.0.2")
    web.offer("/internal.zip", CONTENT)
    with publisher("127.0.0.2") as public:
        public.redirect("/hop", f"http://localhost:{web.server_port}/internal.zip")
        with pytest.raises(ServiceError, match="links to localhost, a private"):
            HttpSource(public.redirect("/a.zip", "/hop")).snapshot(tmp_path)
        assert web.requests == []

        outwards = web.redirect("/out", public.offer("/b.zip", CONTENT))
        source = HttpSource(outwards.replace("://", "://ann:s3cret@"))
        assert source.snapshot(tmp_path).path.read_bytes() == CONTENT
        assert "Authorization" in web.requests[-1].headers
        assert "Authorization" not in public.requests[-1].headers


def test_cookie_follows_a_redirect_only_to_the_host_that_set_it(web, tmp_path):
    def redirect_with(cookie, target):
        return lambda request: request.reply(302, b"", {"Location": target, "Set-Cookie": cookie})

    with publisher("127.0.0.2") as other:
        web.replies["/login"] = redirect_with("ours=1", other.origin + "/hop")
        other.replies["/hop"] = redirect_with("theirs=2", web.offer("/a.zip", CONTENT))
        HttpSource(web.origin + "/login").snapshot(tmp_path)
    assert {request.headers["Cookie"] for request in other.requests} == {None}
    assert web.requests[-1].headers["Cookie"] == "ours=1"


@pytest.mark.parametrize(("entry", "is_sent"), [("default", False), ("machine 127.0.0.2", True)])
def test_redirect_gets_a_netrc_password_only_if_it_is_named_there(
    web, tmp_path, monkeypatch, entry, is_sent
):
    (tmp_path / "netrc").write_text(f"{entry} login ann password s3cret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with publisher("127.0.0.2") as other:
        HttpSource(web.redirect("/a.zip", other.offer("/b.zip", CONTENT))).stamp()
    assert ("Authorization" in other.requests[-1].headers) == is_sent


def test_proxy_is_used_and_its_redirects_are_guarded_too(web, tmp_path, monkeypatch):
    monkeypatch.setattr(redirects, "is_public", lambda address: str(address) == "127.0.0.2")
    with publisher("127.0.0.2") as public:
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.setenv("http_proxy", web.origin)
        web.offer(public.origin + "/a.zip", CONTENT)  # a proxy is asked for whole URLs
        web.redirect(public.origin + "/b.zip", web.origin + "/internal.zip")
        assert HttpSource(public.origin + "/a.zip").snapshot(tmp_path).path.read_bytes() == CONTENT
        with pytest.raises(ServiceError, match="private or link-local"):
            HttpSource(public.origin + "/b.zip").stamp()
    assert public.requests == []


@pytest.mark.parametrize(
    ("target", "from_public", "from_private"),
    [
        ("9.9.9.9", True, True),
        ("10.0.0.1", False, True),
        ("100.64.0.1", False, True),
        ("::1", False, True),
        ("fd00::1", False, True),
        ("::ffff:10.0.0.1", False, True),
        ("64:ff9b::10.0.0.1", False, True),
        ("169.254.1.1", False, False),
        ("fe80::1", False, False),
    ],
)
def test_rule_for_redirects_by_address_alone(target, from_public, from_private):
    origins = (ip_address("9.9.9.10"), None, ip_address("10.0.0.2"))
    verdicts = [may_follow(origin, ip_address(target)) for origin in origins]
    assert verdicts == [from_public, from_public, from_private]


def test_redirect_loops_and_other_schemes_end_in_a_sentence(web, tmp_path):
    with pytest.raises(ServiceError, match="redirects without end"):
        HttpSource(web.redirect("/loop", "/loop")).stamp()
    with pytest.raises(ServiceError, match=r"not an http\(s\) URL"):
        HttpSource(web.redirect("/file", (tmp_path / "a.zip").as_uri())).stamp()


def test_at_sign_in_a_query_does_not_expose_the_rest_of_it(web):
    with pytest.raises(DeliveryError) as failure:
        HttpSource(web.origin + "?user=ann@example.org&key=s3cret").stamp()
    assert str(failure.value) == f"source: nothing is at {web.origin}."


def test_password_and_signature_are_never_shown_or_stored(web, site, stations, caplog):
    caplog.set_level(logging.DEBUG, "urllib3")
    url = web.offer("/stations.gpkg", stations(120)).replace("://", "://ann:s3cret@")
    site.configure(stations={"source": url + "?s3cret&signature=s3cret"})
    shown = [site.cli("run"), repr(site.project.sources)]
    for fault in (overloaded, cut_off, lambda request: request.reply(404), lambda _: None):
        web.replies["/stations.gpkg"] = fault
        shown += [site.cli("run", status=2), site.cli("history", "stations")]
    assert "stations.gpkg" in caplog.text
    assert "s3cret" not in "".join(shown) + caplog.text
    stored = [path for path in (site.root / ".spatial-assets").rglob("*") if path.is_file()]
    assert [path for path in stored if b"s3cret" in path.read_bytes()] == []
