"""Earlier versions: kept by age, read from Python, and written to a file."""

import json
from datetime import UTC, date, datetime, timedelta

import geopandas
import pytest
import shapely

from spatial_assets import ConfigError, FrozenLayerError, read_layer
from spatial_assets.demo import town
from spatial_assets.resources.ledger.tables import Publication

TODAY = datetime.now(UTC).replace(hour=12, minute=0)


def publish(site, count, at=None):
    site.deliver("stations", town.stations(count))
    site.settle()
    with site.project.ledger.write() as records:
        for name in site.layers if at else ():
            records.latest(Publication, name).published_at = at
            (site.root / "published" / f".{name}.receipt").unlink()  # it names the true time
    return site.versions()


def kept(site, name="stations"):
    return [each["features"] for each in site.history(name)["versions"] if not each["pruned"]]


def numbers(layer):
    return layer.get_coordinates().to_numpy().tolist()


@pytest.fixture
def past(site):
    site.configure(sizes={"measure": "stations"})
    days = {100: 1, 101: 5, 102: 9}
    site.made = {
        n: publish(site, n, datetime(2024, 3, day, 23, tzinfo=UTC)) for n, day in days.items()
    }
    return site


def test_every_version_that_was_served_within_keep_for_stays(site):
    site.settings |= {"keep_versions": 1, "keep_for": "30d"}
    for count, days_ago in {100: 90, 101: 60, 102: 20, 103: 10, 104: 1}.items():
        publish(site, count, TODAY - timedelta(days=days_ago))
    assert kept(site) == [104, 103, 102, 101]
    assert len(read_layer("stations", site.config, as_of=TODAY - timedelta(days=29))) == 101
    with pytest.raises(ConfigError, match="no longer kept"):
        read_layer("stations", site.config, as_of=TODAY - timedelta(days=70))
    site.settings |= {"keep_versions": 3, "keep_for": "1h"}
    publish(site, 105)
    assert kept(site) == [105, 104, 103]


def test_delivery_stays_for_as_long_as_a_version_made_from_it(site):
    site.settings["keep_versions"] = 2
    site.configure(sizes={"measure": "stations"})
    first, _ = publish(site, 100), publish(site, 101)
    for count in (102, 103):
        site.deliver("stations", town.stations(count))
        site.settle("stations")
    old = read_layer("sizes", site.config, version=first["sizes"], crs=town.GRID)
    assert numbers(old) == numbers(town.stations(100))
    site.settle()
    assert (kept(site), kept(site, "sizes")) == ([103, 102, 101], [103, 101])


def test_diff_takes_a_date_for_a_version(past):
    def added(*sides):
        return json.loads(past.cli("diff", "stations", *sides, "--json"))["added"]

    assert [added("2024-03-02"), added("2024-03-02", "2024-03-05")] == [2, 1]
    assert "is not a time such as" in past.cli("diff", "stations", "03-02-2024", status=2)


def test_version_is_found_by_its_id_or_by_when_it_was_served(past):
    def count(**choice):
        return len(read_layer("sizes", past.config, **choice))

    assert count(version=past.made[101]["sizes"][:6]) == 101
    assert [count(as_of=date(2024, 3, 5)), count(as_of="2024-03-05T22:59")] == [101, 100]
    assert [count(as_of="2024-03-05T18:01-05:00"), count(as_of=datetime.now(UTC))] == [101, 102]
    past.settings["timezone"] = "Asia/Tokyo"
    past.configure()
    assert [count(as_of="2024-03-05"), count(as_of=datetime(2024, 3, 6, 8, 1))] == [100, 101]


def test_recalled_version_is_given_only_to_one_who_names_it(past):
    past.cli("recall", "stations")
    for name in ("stations", "sizes"):
        bad = past.made[102][name]
        with pytest.raises(FrozenLayerError, match=bad):
            read_layer(name, past.config, as_of="2024-03-10")
        with pytest.warns(UserWarning, match=f"{bad} of {name} is (recalled|contaminated)"):
            assert len(read_layer(name, past.config, version=bad)) == 102
        assert len(read_layer(name, past.config, as_of="2024-03-06")) == 101
    output = past.root / "a.gpkg"
    assert "frozen" in past.cli("export", "sizes", "-o", output, status=2)
    assert "Do not rely" in past.cli("export", "sizes", "-o", output, "--version", bad)


def test_box_and_columns_choose_in_the_crs_that_is_asked_for(site):
    streets = town.streets().assign(lanes=2, lit=True)
    site.deliver("streets", streets)
    site.settle()
    box = (town.WEST + 2000, town.SOUTH + 2000, town.WEST + 3500, town.SOUTH + 3500)
    part = read_layer("streets", site.config, crs=27700, bbox=box, columns=["lit", "street"])
    wanted = streets[streets.intersects(shapely.box(*box))]
    assert len(wanted) < streets.envelope.intersects(shapely.box(*box)).sum()
    assert [*part.columns] == ["lit", "street", "geometry"]
    assert (part["street"].tolist(), numbers(part)) == (wanted["street"].tolist(), numbers(wanted))
    assert read_layer("streets", site.config, bbox=(0, 0, 1, 1), columns=[]).shape == (0, 1)


def test_box_may_cross_the_antimeridian(site):
    places = shapely.points([(179, -17), (-179, -17), (170, -17)])
    site.deliver("isles", geopandas.GeoDataFrame({"n": [0, 1, 2]}, geometry=places, crs=4326))
    site.settle()
    assert read_layer("isles", site.config, bbox=(178, -20, -178, -10))["n"].tolist() == [0, 1]


def test_choice_that_cannot_be_met_says_why(past):
    for choice, sentence in [
        ({"version": "zzzz"}, 'no single version "zzzz"'),
        ({"version": ""}, "too short for a version"),
        ({"as_of": "2024-02-01"}, "by 2024-02-01 .* first version is from 2024-03-01"),
        ({"as_of": "03/04/2024"}, "as_of: .* not a time such as"),
        ({"as_of": "2024-03-05", "version": "a"}, "not both"),
        ({"columns": ["Docks"]}, 'no column "Docks". It has: station, docks'),
        ({"bbox": (1, 2, 3)}, "bbox: give four numbers"),
        ({"bbox": (9, 0, 1, 1), "crs": 27700}, "the least x"),
        ({"crs": "British"}, "crs: .* not a CRS"),
    ]:
        with pytest.raises(ConfigError, match=sentence):
            read_layer("stations", past.config, **choice)


def test_any_kept_version_is_written_in_any_format(past):
    past.configure(sizes={"export_crs": 27700})
    wanted = sorted(numbers(town.stations(100)))
    for ending in ("gpkg", "fgb", "shp.zip", "csv", "parquet"):
        file, crs = past.root / "out" / f"März 1.{ending}", ["--crs", 27700] * (ending == "parquet")
        told = past.cli("export", "sizes", "-o", file, "--as-of", "2024-03-02", *crs)
        assert f"version {past.made[100]['sizes']} of sizes, 100 features in EPSG:27700" in told
        read = geopandas.read_parquet if ending == "parquet" else geopandas.read_file
        assert sorted(numbers(read(file))) == wanted
    file = past.root / "out" / "a.geojson"
    past.cli("export", "sizes", "-o", file, "--columns", "docks, area_m2")
    assert [*geopandas.read_file(file).columns] == ["docks", "area_m2", "geometry"]
    assert numbers(geopandas.read_file(file)) == numbers(past.read("sizes"))


def test_export_replaces_no_file_unasked_and_none_of_the_projects_own(past):
    mine = past.root / "mine.csv"
    mine.write_text("mine")
    before = past.published()
    for words, sentence in [
        ([mine], "add --force"),
        ([past.root / "published" / "sizes.parquet", "--force"], "project's own files"),
        ([past.root / "incoming" / "stations.gpkg", "--force"], "a delivery of stations"),
        ([past.root / "a.shp"], ".shp.zip"),
        ([past.root / "a.geojson", "--crs", 27700], "no choice of CRS"),
    ]:
        assert sentence in past.cli("export", "sizes", "-o", *words, status=2)
    assert (mine.read_text(), past.published()) == ("mine", before)
    past.cli("export", "sizes", "-o", mine, "--force")
    assert len(mine.read_text().splitlines()) == 103
