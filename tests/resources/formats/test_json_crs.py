"""The CRS that a JSON file names, and searches of files that are one long line."""

import json

import pytest

from spatial_assets import DeliveryError
from spatial_assets.resources.formats.core import searching
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.reading import open_features


def named(name):
    return {"crs": {"type": "name", "properties": {"name": name}}}


def feature(geometry=(), **properties):
    point = {"type": "Point", "coordinates": [-100.4326, 40.4979], **dict(geometry)}
    return {"type": "Feature", "geometry": point, "properties": properties}


def crs_of(tmp_path, features, before=(), after=()):
    document = {"type": "FeatureCollection", **dict(before), "features": features, **dict(after)}
    (tmp_path / "a.geojson").write_text(json.dumps(document))
    with open_features(tmp_path / "a.geojson", ReadOptions()) as read:
        return read.crs, read.crs_is_assumed


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(
    ("member", "expected"),
    [
        (named("NAD27 geographic (legacy)"), (None, False)),
        (named("not WGS 84"), (None, False)),
        (named("urn:ogc:def:crs:OGC:1.3:CRS84"), ("EPSG:4326", False)),
        (named("WGS84"), ("EPSG:4326", False)),
        (named("urn:ogc:def:crs:EPSG::4267"), ("EPSG:4267", False)),
        ({"crs": "EPSG:4267"}, ("EPSG:4267", False)),
        ({"crs": None}, ("EPSG:4326", True)),
    ],
)
def test_collections_crs_is_read_wherever_it_stands(tmp_path, side, member, expected):
    assert crs_of(tmp_path, [feature()], **{side: member}) == expected


def test_property_called_crs_is_no_declaration(tmp_path):
    assert crs_of(tmp_path, [feature(**named("EPSG:4267"))]) == ("EPSG:4326", True)


def test_crs_in_each_geometry_counts_and_they_must_agree(tmp_path):
    assert crs_of(tmp_path, [feature(named("EPSG:4267"))] * 2) == ("EPSG:4267", False)
    with pytest.raises(DeliveryError, match="several CRSs: EPSG:4267, EPSG:4326"):
        crs_of(tmp_path, [feature(named("EPSG:4267")), feature(named("EPSG:4326"))])


def test_search_finds_each_match_once_wherever_the_blocks_end(tmp_path, monkeypatch):
    monkeypatch.setattr(searching, "_OVERLAP", 16)
    (path := tmp_path / "a.json").write_bytes(b'{"geometry" :1}' * 50)
    for size in range(17, 60):
        monkeypatch.setattr(searching, "_BLOCK", size)
        assert searching.occurrences(path, rb'"geometry"\s*:') == 50
