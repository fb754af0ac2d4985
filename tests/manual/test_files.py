"""Examples of layers whose sources are files."""

from datetime import date

import geopandas
import shapely

from spatial_assets.demo import town
from tests.support.manual import configure, example
from tests.support.shapes import frame


def parcels(**columns):
    """Twelve plots of 20 m in a row."""
    west, south = town.WEST + 100, town.SOUTH + 100
    plots = [shapely.box(x, south, x + 20, south + 20) for x in range(west, west + 240, 20)]
    return frame(plots, town.GRID, **columns)


def test_recipe_keeps_some_rows_and_columns_under_new_names(site):
    delivery = parcels(
        PIN=range(12), ZIP=10001, SALEDATE="03/01/2024", LANDUSE=["road", None, "res"] * 4
    )
    town.deliver(delivery, site.root / "incoming" / "parcels.zip")
    configure(site, example("recipes.md", "LANDUSE"))
    site.settle()
    published = site.read("parcels").drop(columns="geometry")
    assert len(published) == 8
    assert published.iloc[0].to_dict() == {"parcel_id": 1, "zip": "10001", "sold": date(2024, 3, 1)}


def test_recipe_puts_every_column_in_snake_case(site):
    town.deliver(parcels(BIN=range(12), LandUse="res"), site.root / "incoming" / "buildings.gpkg")
    configure(site, example("recipes.md", "snake_case"))
    site.settle()
    published = site.read("buildings").drop(columns="geometry")
    assert published.iloc[0].to_dict() == {"bin": "0", "land_use": "res"}


def test_each_rule_passes_sound_parcels_and_catches_its_own_fault(site):
    incoming = site.root / "incoming"
    sound = parcels(parcel_id=range(12), use="res", zip="LE8", house=range(12))
    town.deliver(town.wards(), incoming / "districts.gpkg")
    town.deliver(sound, incoming / "parcels.gpkg")
    (site.root / "plausible.py").write_text(example("rules.md", "def offenders"))
    configure(site, example("rules.md", "known_use"))
    site.settle()

    bad, (x, y, *_) = sound.copy(), sound.total_bounds
    bad.loc[1, "parcel_id"] = 0
    bad.loc[2, "use"] = "farm"
    bad.loc[3, "zip"] = None
    bad.loc[4, "house"] = 5
    bad.loc[9, "geometry"] = shapely.box(x, y + 50, x + 2, y + 52)
    bad.loc[10, "geometry"] = shapely.box(x + 121, y + 5, x + 130, y + 15)
    bad.loc[11, "geometry"] = shapely.box(x - 200, y + 100, x + 200, y + 500)
    town.deliver(bad, incoming / "parcels.gpkg")
    site.settle(status=1)
    (file,) = site.root.glob(".spatial-assets/quarantine/parcels/*/offending.gpkg")
    offenders = geopandas.read_file(file, layer=0).set_index("row")["reason"]
    expected = {
        2: "key",
        3: "known_use",
        5: "one_each",
        10: "not_tiny",
        11: "fits",
        12: "in_town",
    }
    assert [row for row, rule in expected.items() if rule not in offenders[row]] == []
    assert "implausibly large" in offenders[12]
    assert 4 not in offenders, "has_zip only warns"
