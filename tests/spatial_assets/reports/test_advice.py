"""Each command and setting that a rejection prints is followed, and must give the right result."""

import re
import shlex
import shutil
from dataclasses import dataclass, field

import numpy as np
import pytest
import yaml
from pyproj import Geod

from tests.support.shapes import moved, relabelled, scatter, spliced, swapped
from tests.support.site import Site

LEEDS = scatter(40, (-1.7, 53.7, -1.4, 53.9))
VIENNA = scatter(40, (16.2, 48.1, 16.5, 48.3))
ATHENS = scatter(40, (23.7, 37.9, 23.8, 38.0))
MANILA = scatter(40, (120.98, 14.55, 121.05, 14.65))
TOKYO = scatter(40, (139.68, 35.65, 139.75, 35.7))
TAIPEI = scatter(40, (121.45, 25.0, 121.5, 25.05))
TWD67_SHIFT = "-752,-358,-179"
TWD67 = f"+ellps=aust_SA +towgs84={TWD67_SHIFT}"
IN_TWD67 = TAIPEI.to_crs(f"+proj=tmerc +lon_0=121 +k=0.9999 +x_0=250000 {TWD67}")


def table(layer, headings, **columns):
    """A table whose first heading has the layer's x, and whose second has its y."""
    x, y = headings
    return layer.assign(**{x: layer.geometry.x, y: layer.geometry.y}, **columns).drop(
        columns="geometry"
    )


@dataclass
class Fault:
    truth: object
    deliveries: list
    offers: list
    """A part of each line of advice whose condition is true, and which is therefore followed."""
    settings: dict = field(default_factory=dict)
    code: int | None = None


FAULTS = {
    "no label": Fault(
        LEEDS, [relabelled(LEEDS.to_crs(27700), None)], ["declare its CRS"], {"near": "Leeds"}
    ),
    "no label, and swapped": Fault(
        VIENNA,
        [relabelled(swapped(VIENNA.to_crs(32633)), None)],
        ["repair it here"],
        {"extent": [16.2, 48.1, 16.5, 48.3]},
    ),
    "another zone": Fault(
        VIENNA,
        [VIENNA.to_crs(32633), relabelled(VIENNA.to_crs(32633), 32634)],
        ["repair it here"],
    ),
    "swapped": Fault(VIENNA, [VIENNA, swapped(VIENNA)], ["repair it here"]),
    "a new CRS": Fault(
        VIENNA, [VIENNA.to_crs(32633)], ["change will last", "if it is right"], {"crs": 4326}
    ),
    "metres called degrees": Fault(
        LEEDS, [relabelled(LEEDS.to_crs(27700), 4326)], ["once you know the CRS"], code=27700
    ),
    "a table in GGRS87": Fault(
        ATHENS, [table(ATHENS.to_crs(4121), ["lon", "lat"], datum="GGRS87")], ["declare its CRS"]
    ),
    "a table in MGI, under a German heading": Fault(
        VIENNA,
        [table(VIENNA.to_crs(4312), ["lon", "lat"], Bezugssystem="MGI")],
        ["declare its CRS"],
    ),
    "a table in the Tokyo datum": Fault(
        TOKYO,
        [table(TOKYO.to_crs(4301), ["経度（日本測地系）", "緯度（日本測地系）"])],  # noqa: RUF001
        ["declare its CRS"],
    ),
    "a datum with no shift": Fault(
        TAIPEI, [relabelled(IN_TWD67, 3828)], ["once you know the shift"], {"near": "Banqiao, TW"}
    ),
    "a table in a datum with no shift": Fault(
        TAIPEI,
        [table(TAIPEI.to_crs(f"+proj=longlat {TWD67}"), ["lon", "lat"], datum="TWD67")],
        ["once you know the shift"],
    ),
    "the label of a datum with no shift": Fault(
        TAIPEI,
        [TAIPEI.to_crs(3826), relabelled(TAIPEI.to_crs(3826), 3828)],
        ["its label is wrong"],
    ),
    "a foreign datum": Fault(
        MANILA, [relabelled(MANILA, 4236)], ["degrees are WGS 84"], {"near": "Manila"}
    ),
    "a foreign datum in `crs`": Fault(
        MANILA, [table(MANILA, ["lon", "lat"])], ["degrees are WGS 84"], {"crs": 4236}
    ),
    "X is north": Fault(
        TOKYO,
        [table(TOKYO.to_crs(6677), "YX")],
        ["is the northing"],
        {"crs": 6677, "near": "Tokyo"},
    ),
    "X is east": Fault(
        TOKYO,
        [table(TOKYO.to_crs(6677), "XY")],
        ["is the easting", "if it is right"],
        {"crs": 6677},
    ),
}


def deliver(site, layer, **settings):
    if hasattr(layer, "geometry"):
        return site.deliver("sites", layer, **settings)
    site.configure(sites={"source": "sites.csv", **settings})
    return layer.to_csv(site.root / "sites.csv", index=False)


def follow(site, action, code):
    action = action.replace("EPSG:…", f"EPSG:{code}").replace("DX,DY,DZ", TWD67_SHIFT)
    if setting := re.fullmatch(r"`(.*)` in layers\.yaml", action):
        site.configure(sites=yaml.safe_load(setting[1]))
    else:
        program, *words = shlex.split(action)
        assert program == "spatial-assets"
        site.cli(*(words[2:] if words[0] == "-c" else words))


def farthest_m(layer, truth):
    ends = (layer.geometry.x, layer.geometry.y, truth.geometry.x, truth.geometry.y)
    return np.max(Geod(ellps="WGS84").inv(*ends)[2])


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.slow_cases
def test_advice_whose_condition_holds_publishes_the_layer_in_place(site, name):
    fault = FAULTS[name]
    for number, layer in enumerate(fault.deliveries, 1):
        deliver(site, layer, **fault.settings)
        printed = site.settle(status=int(number == len(fault.deliveries)))
    advice = dict(re.findall(r"(?m)^ *((?:Or|If)\b.*?): +(`.*|spatial-assets .*)$", printed))

    # Whatever is not followed here must state a condition, which is false in this case, or
    # must only ask for more evidence.
    followed = {title for title in advice if any(each in title for each in fault.offers)}
    assert len(followed) == len(fault.offers), printed
    assert all(re.search(r"\b[Ii]f\b|say where", title) for title in advice.keys() - followed), (
        printed
    )

    shutil.copytree(site.root, rejected := site.root.with_name("rejected"))
    for title in followed:
        again = Site(site.root)
        again.layers = dict(site.layers)
        follow(again, advice[title], fault.code)
        again.settle()
        assert farthest_m(again.read("sites"), fault.truth) < 3, title
        shutil.rmtree(site.root)
        shutil.copytree(rejected, site.root)


def test_datum_with_no_shift_is_never_told_to_become_another(site):
    in_own_datum = relabelled(IN_TWD67, 3828)
    degrees = in_own_datum.to_crs(3821).geometry
    site.deliver("sites", in_own_datum.assign(lon=degrees.x, lat=degrees.y), near="Taipei")
    printed = site.settle(status=1)
    assert "Its datum, TWD67, has no known shift" in printed
    assert "EPSG:" not in printed


def test_table_whose_x_the_evidence_decides_is_published(site):
    warsaw = scatter(40, (20.9, 52.15, 21.1, 52.3))
    deliver(site, table(warsaw.to_crs(2180), "XY"), crs=2180, near="Warsaw")
    site.settle()
    assert farthest_m(site.read("sites"), warsaw) < 1


def test_layer_that_only_reaches_beyond_its_datums_area_is_published_with_a_note(site):
    southwards = moved(TAIPEI, lambda xy: xy - (0, 4))
    site.deliver("sites", relabelled(spliced(TAIPEI, southwards, slice(0, 3)), 4236))
    assert "3 features lay beyond the area of every datum shift" in site.cli("run")
