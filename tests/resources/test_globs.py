import os

import pytest
import shapely

from spatial_assets.demo import town
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.sources.files import FileSource
from tests.support.shapes import frame, relabelled, scatter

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


def taken(folder, pattern="*"):
    return FileSource(f"in/{pattern}", folder).snapshot(folder / "snapshot").path.stem


COUNTIES = [county(number) for number in range(9)]
ONE_BOX_EACH = [frame([shapely.box(number, 50, number + 1, 51)]) for number in range(3)]
CHUNKS = [POINTS[:30], POINTS[30:60], POINTS[60:]]
GROWING = [POINTS[:40], POINTS[:60], POINTS]
AROUND = scatter(400, (9.9, 49.9, 10.2, 50.2))
TOWN_IN_COUNTY = [POINTS, AROUND[~AROUND.intersects(shapely.box(*HERE))]]
SAME_NUMBERS = [relabelled(POINTS.to_crs(32632), zone) for zone in (32632, 32633)]


@pytest.mark.parametrize(
    ("names", "layers", "apart_s"),
    [
        (["tracts_06001", "tracts_06003", "tracts_06005"], COUNTIES, 1),
        (["tracts_06001", "tracts_06003", "tracts_06005"], COUNTIES, DAY),
        (["tracts_06001", "tracts_06003", "tracts_06005"], CHUNKS, 1),
        (["tracts_adams", "tracts_boulder"], COUNTIES, DAY),
        (["tracts_town", "tracts_county"], TOWN_IN_COUNTY, DAY),
        (["tracts_adams_2024", "tracts_weld_2024", "tracts_weld_2025"], COUNTIES, DAY),
        (["tl_2023_06_tract", "tl_2023_08_tract"], COUNTIES, DAY),
        (["export_20240301_0001", "export_20240301_0002"], COUNTIES, 1),
        ([f"area_{number}" for number in range(1, 10)], COUNTIES, 1),
        (["area_1", "area_2", "area_3"], ONE_BOX_EACH, 1),
        (["sheet_1", "sheet_2"], COUNTIES, DAY),
        (["dop_3_4", "dop_3_5", "dop_4_4"], COUNTIES, DAY),
        (["part-0000", "part-0001"], CHUNKS, DAY),
        (["poi_schools", "poi_clinics"], CHUNKS, 1),
        (["east", "west"], [town.mislabelled(each, really=3857) for each in COUNTIES[:2]], DAY),
        (["utm_32", "utm_33"], SAME_NUMBERS, 1),
        (["plz_2010", "plz_2011", "plz_2012"], COUNTIES, 1),
        (["t_1701010100", "t_1701010200", "t_1701010300"], COUNTIES, 1),
        (["west", *(f"east_{n}" for n in range(4))], [county(5), *[POINTS] * 4], DAY),
    ],
)
def test_parts_of_one_dataset_are_refused_by_name(tmp_path, names, layers, apart_s):
    drop(tmp_path / "in", names, layers, apart_s)
    with pytest.raises(DeliveryError, match="matches: newest") as refusal:
        taken(tmp_path)
    assert all(name in str(refusal.value) for name in names)


def test_parts_may_differ_only_in_their_folders(tmp_path):
    drop(tmp_path / "in", ["adams/tracts", "weld/tracts"], COUNTIES)
    with pytest.raises(DeliveryError, match=r"weld/tracts\.parquet and adams/tracts\.parquet"):
        taken(tmp_path, "*/tracts.parquet")


@pytest.mark.parametrize(
    "names",
    [
        ["export_2024-03-01", "export_2024-03-02"],
        ["export_20240301_0900", "export_20240301_1730"],
        ["export_2024-03-01T09-00-00Z", "export_2024-03-01T17-30-12Z"],
        ["export 28.02.2024", "export 1.3.2024"],
        ["export_1709283600", "export_1709370000"],
        ["fires2023", "fires2024"],
        ["fires_2023Q4", "fires_2024Q1"],
        ["fires_202312", "fires_202401"],
        ["fires_Dec23", "fires_January_2024"],
        ["roads", "roads_v2", "roads_v2.1_FINAL"],
        ["stations", "stations (1)"],
    ],
)
def test_names_that_differ_by_a_date_or_version_are_versions_wherever_they_lie(tmp_path, names):
    drop(tmp_path / "in", names, COUNTIES)
    assert taken(tmp_path) == names[-1]


@pytest.mark.parametrize(
    ("names", "layers", "apart_s"),
    [
        (["dump_0007", "dump_0008", "dump_0009"], GROWING, 1),
        (["dump_0007", "dump_0008", "dump_0009"], CHUNKS, 1),
        (["dump_0007", "dump_0008", "dump_0009"], COUNTIES, DAY),
        (["buses_0900", "buses_1730"], CHUNKS, 1),
        (["job_10433", "job_11871"], CHUNKS, DAY),
        (["job_10433", "job_11871", "job_12906"], [*CHUNKS[:2], county(8)], DAY),
        (["roads_januar", "roads_februar"], GROWING, 1),
        (["from_ann", "from_bob"], [POINTS, POINTS.to_crs(25832)], 1),
        (["sheet_1", "sheet_2"], GROWING, 1),
        (["dump_0007", "dump_0008"], [POINTS, town.mislabelled(POINTS, really=3857)], 1),
    ],
)
def test_other_versions_are_known_by_their_times_or_features(tmp_path, names, layers, apart_s):
    drop(tmp_path / "in", names, layers, apart_s)
    assert taken(tmp_path) == names[-1]


def test_dates_in_the_names_order_matches_that_were_copied_together(tmp_path):
    drop(tmp_path / "in", ["r_2024-03-01", "r_2024-02-01", "r_2024-01-01"], GROWING)
    assert taken(tmp_path) == "r_2024-03-01"


def test_older_match_that_cannot_be_read_stops_nothing(tmp_path):
    drop(tmp_path / "in", ["from_ann", "from_bob"], GROWING)
    (tmp_path / "in" / "from_ann.parquet").write_bytes(b"cut off")
    os.utime(tmp_path / "in" / "from_ann.parquet", (0, 0))
    assert taken(tmp_path) == "from_bob"


def test_refusal_leaves_the_version_served_and_the_setting_alone_ends_it(site):
    town.deliver(county(0, 40), site.root / "in" / "tracts_adams.gpkg")
    site.configure(tracts={"source": "in/tracts_*.gpkg"})
    site.settle()
    published = site.published()

    # A copy that keeps its time is not the newest match, and must be noticed all the same.
    boulder = town.deliver(county(1), site.root / "in" / "tracts_boulder.gpkg")
    os.utime(boulder, (1e9, 1e9))
    assert "cover different ground" in site.settle(status=2)
    assert site.published() == published

    refused = site.project.sources["tracts"].stamp()
    site.configure(tracts={"matches": "newest"})
    assert site.project.sources["tracts"].stamp() != refused  # which is what a sensor looks for
    site.settle()
    assert (site.states(), site.published()) == ({"tracts": "ok"}, published)
