"""A layer that has moved is found, with evidence, and is never switched to."""

import re

import pyogrio
import pytest

from tests.support import manual
from tests.support.services.arcgis import ArcGis, ArcGisServer
from tests.support.services.wfs import Wfs
from tests.support.wells import WELLS

OURS, OTHERS = WELLS[:250], WELLS[250:500]


def said(site):
    return " ".join(site.settle(status=None).split())


def follow(site, text):
    key, value = re.search(r"set `(source|layer): (\S+)`", text).groups()
    site.configure(wells={key: value.strip('"')})
    site.settle()


@pytest.fixture
def server(site):
    with ArcGisServer(OURS, {"Water/FeatureServer/0": ("Wells", ArcGis(OURS))}) as server:
        site.configure(wells={"source": f"{server.origin}{server.root}/Water/FeatureServer/0"})
        site.settle()
        yield server


def test_layer_that_is_gone_is_found_in_a_folder_once_a_day(site, server):
    before = site.versions()
    server.offered = {
        "Utilities/Water_v2/FeatureServer/2": ("Wells", ArcGis(OURS.assign(depth=1.0))),
        "Utilities/Water_v2/FeatureServer/7": ("Wells", ArcGis(OURS[1:])),
        "Utilities/Water_v2/FeatureServer/8": ("Wells", ArcGis(OTHERS)),
        **{f"Zoo{n}/FeatureServer/0": ("Cages", ArcGis(OURS[:20])) for n in range(60)},
    }
    server.requests.clear()
    text = said(site)
    manual.assert_shows(manual.example("publishers.md", "matches 99.6%"), text)
    assert site.versions() == before
    assert len(server.requests) < 120

    server.requests.clear()
    assert "Layer 7" in said(site)
    assert len(server.requests) < 5
    follow(site, text)
    assert len(site.read("wells")) == 249


def test_number_that_gives_other_rows_is_stopped_although_the_columns_are_the_same(site, server):
    moved = server.offered["Water/FeatureServer/0"]
    server.offered = {
        "Water/FeatureServer/0": ("Springs", ArcGis(OTHERS)),
        "Water/FeatureServer/1": moved,
    }
    server.offered["Water/FeatureServer/0"][1].edit(0)
    text = said(site)
    assert "now gives Springs where it gave Wells" in text
    assert "Layer 1 (Wells) of Water matches 100% of the last version" in text
    site.cli("accept", "wells")
    site.settle()
    assert site.read("wells")["name"].tolist() == OTHERS["name"].tolist()


def test_nothing_is_named_if_no_layer_matches(site, server):
    server.offered = {"Water_v2/FeatureServer/0": ("Wells", ArcGis(OTHERS))}
    text = said(site)
    assert "Service not found" in text
    assert "Water_v2" not in text


def test_feature_type_with_a_new_name_is_found(site):
    with Wfs(OURS, others=["wells"]) as service:
        site.configure(wells={"source": service.url, "layer": "wells"})
        site.settle()
        service.others = ["wells_2024"]
        text = said(site)
        assert re.search(r"feature type \S*wells_2024 matches 100%", text)
        follow(site, text)


def test_layer_of_a_file_is_found_when_its_name_is_gone_or_is_given_to_other_data(site):
    def deliver(**layers):
        path.unlink(missing_ok=True)
        for name, frame in layers.items():
            pyogrio.write_dataframe(frame, path, layer=name)

    path = site.deliver("wells", OURS, layer="wells")
    site.settle()
    deliver(wells=OTHERS.drop(columns="depth"), brunnen=OURS)
    assert 'The layer "brunnen" of wells.gpkg matches 100%' in said(site)
    deliver(springs=OTHERS, boreholes=OURS[:240])
    text = said(site)
    assert '"boreholes" of wells.gpkg matches 96%' in text
    follow(site, text)
    assert len(site.read("wells")) == 240
