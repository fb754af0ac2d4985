"""The page for a publisher who has no GIS."""

import re
import subprocess
from html.parser import HTMLParser

import geopandas
import numpy as np
import pytest
import shapely
from playwright.sync_api import sync_playwright

from spatial_assets.demo import town
from spatial_assets.maps.scenes import MAGENTA, RED
from spatial_assets.maps.views import STEPS, WIDTH
from tests.support.browser import browser_page
from tests.support.servers import program
from tests.support.shapes import BOWTIE, SQUARE, frame, relabelled, scatter, spliced, swapped

STATIONS = town.stations().to_crs(4326)
SCRIPT = "<script>alert(1)</script>"
JARGON = re.compile(r"`|layers\.yaml|--\w|\b[a-z]+_[a-z]+\b")
# What is left of A4 within the page's margins, in CSS pixels.
A4_WIDTH = round((210 - 2 * 16) / 25.4 * 96)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self._texts = [], [], []
        self.feed(path.read_text().partition("<body>")[2])
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self._texts.append(data)


def evidence(site, name="stations"):
    site.cli("evidence", name, "-o", site.root / "evidence.html")
    return Page(site.root / "evidence.html")


def test_it_is_one_page_on_which_attribute_text_stays_text(site):
    named = STATIONS.assign(**{SCRIPT: SCRIPT})
    site.deliver("stations", named)
    site.settle()
    path = site.deliver("stations", town.mislabelled(named, really=4277))
    site.settle(status=1)
    baseline = site.root / "published" / "stations.parquet"
    site.cli("check", path, "--baseline", baseline, "--report", site.root / "check.html", status=1)
    for page in (evidence(site), Page(site.root / "check.html")):
        assert ("script" in page.tags, page.links) == (False, [])
        assert page.text.count(SCRIPT) == 10
        assert "only the first 5 of 120" in page.text
        assert "seem to be in “OSGB36” (EPSG:4277)" in page.text
        assert "London" in page.text  # on a map


FAULTS = {
    "The positions are in the wrong place": swapped(STATIONS),
    "Some positions are missing": spliced(STATIONS, frame([shapely.Point(0, 0)] * 120), [7]),
    "The positions are missing": STATIONS.set_geometry([None] * 120, crs=4326),
    "Many records are missing": STATIONS[:20],
    "A column has gone": STATIONS.drop(columns=STATIONS.columns[0]),
    "Some shapes are drawn wrongly": spliced(
        STATIONS, frame([shapely.transform(BOWTIE, lambda xy: xy - (11.2, -2.5))] * 120), [3]
    ),
    "The file does not say which coordinate system": relabelled(town.stations(), None),
}


@pytest.mark.parametrize("title", FAULTS)
def test_it_opens_with_what_is_wrong_and_what_we_ask(site, title):
    site.deliver("stations", STATIONS, ".parquet")
    site.settle()
    site.deliver("stations", FAULTS[title])
    site.settle(status=1)
    text = evidence(site).text
    assert re.match(rf"About your delivery stations.parquet {title}.* What we ask: Please", text)
    assert not JARGON.search(text)


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("a.geojson", b'{"type": "FeatureCollection", "features": [{"ty', "cut off or damaged"),
        ("a.csv", "name,lon,lat\nK\xf6ln,7,51".encode("cp1252"), "Some text cannot be read"),
        ("a.zip", b"<!DOCTYPE html><html>Log in</html>", "We received a web page"),
        ("a.csv", b"name,size\na,1", "The positions cannot be found"),
    ],
)
def test_unreadable_file_gets_a_page_too(site, tmp_path, name, content, title):
    (tmp_path / name).write_bytes(content)
    site.cli("check", tmp_path / name, "--report", tmp_path / "page.html", status=2)
    text = Page(tmp_path / "page.html").text
    assert title in text
    assert not JARGON.search(text)


def test_it_still_shows_the_fault_after_a_repair_an_override_or_a_recall(site):
    site.deliver("stations", STATIONS)
    site.settle()
    assert "It passed every check" in evidence(site).text
    site.deliver("stations", town.mislabelled(STATIONS, really=3857))
    site.settle(status=1)
    site.cli("repair", "stations", "--crs", "3857")
    site.settle()
    pages = [evidence(site)]
    site.deliver(
        "stations",
        town.mislabelled(STATIONS[1:], really=3857),
        override={"declared": 4326, "actual": 3857},
    )
    site.settle()
    for page in (*pages, evidence(site)):
        assert re.search("wrong place.*Pseudo-Mercator.*corrected our own copy", page.text)
        assert "passed" not in page.text
        assert "Where they belong" in page.text
    site.cli("recall", "stations", "--why", "a station is missing")
    assert re.search("withdraw it.*a station is missing", evidence(site).text)


@pytest.mark.parametrize(
    ("setting", "handling"),
    [
        ({"quarantine_up_to": 0.5}, "left these records out"),
        ({"invalid": "repair"}, "corrected our own"),
    ],
)
def test_it_still_shows_rows_that_were_set_aside_or_mended(site, setting, handling):
    site.deliver("plots", frame([SQUARE, SQUARE, BOWTIE]), **setting)
    site.settle()
    assert re.search(
        f"1 of the 3 records has a faulty shape.*{handling}", evidence(site, "plots").text
    )


@pytest.mark.parametrize("column", ["moved", "outside", "CRS"])
@pytest.mark.slow_cases
def test_row_that_breaks_a_rule_is_not_said_to_be_misplaced(site, column):
    site.deliver("stations", STATIONS.assign(**{column: 1}), rules={"mine": f"{column} = 0"})
    site.settle(status=1)
    assert f"What is wrong mine: {column} is 1 " in evidence(site).text


def test_it_blames_no_publisher_for_our_own_stale_override(site):
    override = {"declared": 4326, "actual": 27700}
    site.deliver("stations", relabelled(town.stations(), 4326), override=override)
    site.settle()
    site.deliver("stations", STATIONS)
    site.settle(status=1)
    text = evidence(site).text
    assert "Your file seems to be right" in text
    assert "The file says" not in text


def test_it_is_not_green_after_an_accept_or_while_the_file_is_missing(site):
    path = site.deliver("stations", STATIONS)
    site.settle()
    site.deliver("stations", STATIONS[:20])
    site.settle(status=1)
    site.cli("accept", "stations")
    site.settle()
    text = evidence(site).text
    assert re.search("Many records are missing.*used the delivery as it is", text)
    assert text.count("Outcome") == 2
    path.unlink()
    site.settle(status=2)
    assert "We cannot get your latest file" in evidence(site).text


CUT_OFF = """() => {
    const page = document.documentElement, cut = [];
    for (const element of document.querySelectorAll("body *")) {
        const map = element.closest(".maps > svg"), box = element.getBoundingClientRect();
        if (map && element.tagName != "text") continue;
        const frame = map ? map.getBoundingClientRect() : {left: 0, right: page.clientWidth};
        const spills = !map && element.scrollWidth > element.clientWidth + 1 && element.clientWidth;
        if (box.left < frame.left || box.right > frame.right || box.bottom > frame.bottom || spills)
            cut.push(element.textContent);
    }
    return cut;
}"""


def test_nothing_is_cut_off_on_a_phone_or_on_a4(site):
    wide = STATIONS.assign(**{f"a long heading {n}": "W" * 100 for n in range(14)})
    site.deliver("stations", wide)
    site.settle()
    site.deliver("stations", spliced(wide, swapped(wide), slice(30)))
    site.settle(status=1)
    text = evidence(site).text
    assert "only the first 20 of 30. Only their first columns" in text
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(offline=True)
        page.goto((site.root / "evidence.html").as_uri())
        for media, width in (("screen", 390), ("print", A4_WIDTH)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CUT_OFF) == []
            for each in page.locator(".maps > svg").all():
                assert each.bounding_box()["width"] > 300
                assert each.locator("text").count() > 5
            assert page.locator(".maps > svg").count() == 3
        assert b"/MediaBox [0 0 59" in page.pdf(prefer_css_page_size=True)  # 595 points wide


def plots(count, is_faulty):
    """Plots from west to east, of which the chosen ones cross themselves."""
    shapes = [BOWTIE if is_faulty(n) else SQUARE for n in range(count)]
    return frame([shapely.affinity.translate(each, n / 50) for n, each in enumerate(shapes)])


def dots_in(path, colour):
    """How far across the first map each dot of this colour lies, as a share of its width."""
    (data,) = re.findall(f'stroke="{colour}"[^>]* d="([^"]*)', path.read_text())[:1]
    return [int(x) / STEPS / WIDTH for x in re.findall(r"M(-?\d+)", data)]


@pytest.mark.parametrize("settings", [{}, {"invalid": "repair"}])
def test_every_faulty_shape_is_on_the_map_and_listed(site, settings):
    site.deliver("plots", plots(282, lambda n: n % 2), **settings)
    site.settle(status=0 if settings else 1)
    text = evidence(site, "plots").text
    assert f"Records with a fault: {', '.join(map(str, range(2, 283, 2)))} " in text
    across = dots_in(site.root / "evidence.html", RED)
    assert (len(across), min(across) < 0.15, max(across) > 0.85) == (141, True, True)


def test_rows_with_a_warning_can_be_found_until_the_rule_goes(site):
    many = scatter(3000, (5, 48, 12, 53)).assign(depth=lambda rows: rows.index % 10)
    site.deliver("wells", many)
    site.settle()
    site.configure(wells={"rules": {"dry": {"sql": "depth > 0", "severity": "warn"}}})
    assert "The rows that break a warning rule are in" in site.cli("run")

    text = evidence(site, "wells").text
    assert f"ours: depth > 0. {', '.join(map(str, range(1, 3000, 10)))} " in text
    assert len(dots_in(site.root / "evidence.html", MAGENTA)) == 300
    (file,) = site.root.glob(".spatial-assets/quarantine/wells/*/offending.gpkg")
    assert [*geopandas.read_file(file, layer="warnings")["row"]] == [*range(1, 3000, 10)]

    site.configure(wells={"rules": {}})
    site.settle()
    evidence(site, "wells")
    assert MAGENTA not in (site.root / "evidence.html").read_text()


@pytest.mark.parametrize(
    "command",
    ["pdftoppm -r 96 -singlefile page.pdf page", "mutool draw -r 96 -o page.ppm page.pdf 1"],
)
@pytest.mark.slow_cases
def test_misplaced_points_show_in_print(site, command):
    site.deliver("stations", STATIONS)
    site.settle()
    site.deliver("stations", STATIONS.set_geometry(STATIONS.translate(0.2, 0.1)))
    site.settle(status=1)
    evidence(site)
    with browser_page() as page:
        page.goto((site.root / "evidence.html").as_uri())
        page.pdf(path=site.root / "page.pdf", prefer_css_page_size=True)

    name, *arguments = command.split()
    subprocess.run([program(name), *arguments], cwd=site.root, check=True)
    raster = (site.root / "page.ppm").read_bytes().split(b"\n", 3)[3]
    pixels = np.frombuffer(raster, "u1").reshape(-1, 3).astype(int)
    is_red = np.abs(pixels - [*bytes.fromhex(RED[1:])]).max(axis=1) < 20
    assert is_red.sum() > 5 * len(STATIONS)  # the legend's own symbols have far fewer


def test_warning_is_not_hidden_by_rows_that_were_mended(site):
    rules = {"early": {"sql": "n > 2", "severity": "warn"}}
    delivery = plots(9, lambda n: n == 7).assign(n=range(9))
    site.deliver("plots", delivery, invalid="repair", rules=rules)
    site.settle()
    text = evidence(site, "plots").text
    assert ("has a faulty shape" in text, "ours: n > 2. 1 to 3 " in text) == (True, True)
    assert "Records with a warning (3)" in text
