import os

import pytest

from spatial_assets.demo import town
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.sources.files import FileSource
from tests.support.shapes import scatter

DAY = 86_400
HERE = (10, 50, 10.1, 50.1)
POINTS = scatter(90, HERE)


def county(number, count=30):
    """Each lies east of the one before."""
    return scatter(count, (10 + number / 10, 50, 10.1 + number / 10, 50.1), seed=number)


def drop(folder, names, layers, apart_s=1):
    """Oldest first."""
    for number, (name, layer) in enumerate(zip(names, layers, strict=False)):
        path = folder / f"{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        layer.to_parquet(path)
        os.utime(path, (1e9 + number * apart_s,) * 2)


def taken(folder, matches="newest", pattern="*"):
    return FileSource(f"in/{pattern}", folder, 0, matches).snapshot(folder / "snapshot").path.stem


COUNTIES = [county(number) for number in range(3)]
GROWING = [POINTS[:40], POINTS[:60], POINTS]


@pytest.mark.parametrize("apart_s", [1, 600, DAY])
@pytest.mark.parametrize(
    "names",
    [
        ["district_1", "district_2", "district_3"],
        ["export_2024-03-01", "export_2024-03-02"],
        ["adams/tracts", "weld/tracts"],
    ],
)
def test_several_matches_are_refused_by_name_until_matches_is_set(tmp_path, names, apart_s):
    drop(tmp_path / "in", names, COUNTIES, apart_s)
    with pytest.raises(DeliveryError, match=r"matches: newest.*matches: all") as refusal:
        taken(tmp_path, None, "**/*.parquet")
    assert all(name in str(refusal.value) for name in names)
    assert names[-1].endswith(taken(tmp_path, "newest", "**/*.parquet"))


def test_one_match_needs_no_setting_whatever_its_sidecars(tmp_path):
    town.deliver(POINTS, tmp_path / "in" / "wells.shp")
    assert taken(tmp_path, None) == "wells"


def test_init_writes_matches_for_dated_files_and_for_a_pattern(site, monkeypatch):
    drop(site.root / "in", ["roads_2024-03-01", "roads_2024-04-01"], GROWING)
    drop(site.root / "in", ["district_1", "district_2", "district_3"], COUNTIES)
    monkeypatch.chdir(site.root)
    assert "the newest of 2 files" in site.cli("init", "in")
    site.settle()
    rows = {name: layer["features"] for name, layer in site.status()["layers"].items()}
    assert rows == {"district_1": 30, "district_2": 30, "district_3": 30, "roads": 60}

    site.config.unlink()
    assert "3 files read as one" in site.cli("init", "in/district_*.parquet")
    site.settle()
    assert len(site.read("district")) == 90


def test_dates_in_the_names_order_matches_that_were_copied_together(tmp_path):
    drop(tmp_path / "in", ["r_2024-03-01", "r_2024-02-01", "r_2024-01-01"], GROWING)
    assert taken(tmp_path) == "r_2024-03-01"


def test_refusal_leaves_the_version_served_and_the_setting_alone_ends_it(site):
    town.deliver(county(0, 40), site.root / "in" / "tracts_adams.gpkg")
    site.configure(tracts={"source": "in/tracts_*.gpkg"})
    site.settle()
    published = site.published()

    # A copy that keeps its time is not the newest match, and must be noticed all the same.
    boulder = town.deliver(county(1), site.root / "in" / "tracts_boulder.gpkg")
    os.utime(boulder, (1e9, 1e9))
    assert "set `matches: newest`" in site.settle(status=2)
    assert site.published() == published

    refused = site.project.sources["tracts"].stamp()
    site.configure(tracts={"matches": "newest"})
    assert site.project.sources["tracts"].stamp() != refused  # which is what a sensor looks for
    site.settle()
    assert (site.states(), site.published()) == ({"tracts": "ok"}, published)
