"""A city's GIS team changes its project, which is built from Cologne's real layers."""

import geopandas
import pandas

from tests.support.catalog import assert_catalog_is_true

LIGHTS_BY_DISTRICT = """
SELECT d.district, b.borough, count(*) AS lights
FROM districts d JOIN boroughs b USING (district)
JOIN {lights} l ON ST_Intersects(d.geometry, l.geometry)
GROUP BY 1, 2
"""


def test_team_previews_corrects_renames_and_retires(site, real_layer):
    lights = geopandas.read_file(real_layer("koeln_traffic_lights.zip"))[["geometry"]]
    lights = lights.assign(number=range(len(lights)), state="on")
    districts = geopandas.read_file(real_layer("koeln_districts.zip"))[["geometry"]]
    districts["district"] = range(len(districts))
    lookup = pandas.DataFrame({"district": districts.district, "borough": districts.district // 10})

    def zones(metres, name="lights"):
        query = f"SELECT number, ST_Buffer(geometry, {metres}) AS geometry FROM {name}"
        return {"sql": query, "inputs": [name], "crs": 25832, "key": "number"}

    def summary(name):
        inputs = ["districts", "boroughs", name]
        return {"sql": LIGHTS_BY_DISTRICT.format(lights=name), "inputs": inputs, "exports": ["csv"]}

    site.settings["defaults"] = {"invalid": "repair"}
    site.deliver("lights", lights[:900], key="number")
    site.deliver("districts", districts, ".parquet")
    site.deliver_table("boroughs", lookup, key="district")
    site.configure(summary=summary("lights"), zones=zones(400))
    site.settle()

    site.configure(zones=zones(300))
    before = site.published(), site.ledger_rows()
    preview = [line.split("|") for line in site.cli("check", "--project", "zones").splitlines()]
    assert [cell.strip() for cell in preview[2][1:-1]] == [
        "zones",
        "changed",
        "900",
        "0",
        "0",
        "900",
        "0",
    ]
    assert (site.published(), site.ledger_rows()) == before

    corrections = [
        {"key": 1, "set": {"state": "off"}, "why": "removed in May"},
        {"key": 2, "set": {"geometry": lights.geometry[500].wkt}, "why": "surveyed again"},
        {"key": 3, "drop": True, "why": "never built"},
    ]
    for count in (920, 940, 960):
        if count == 960:
            lights.loc[1, "state"] = "off"
        site.deliver("lights", lights[:count], corrections=corrections)
        said = " ".join(site.settle().split())
        published = site.read("lights").set_index("number")
        assert (published.state[1], 3 in published.index) == ("off", False)
        assert published.geometry[2] == published.geometry[500]
        assert ("no longer needed" in said) == (count == 960)

    site.cli("recall", "lights", "--version", site.versions()["lights"])
    site.rename("lights", "signals")
    site.configure(summary=summary("signals"), zones=zones(300, "signals"))
    site.configure(districts={"retired": True})
    (site.root / site.layers["districts"]["source"]).unlink()
    site.settle(status=None)

    signals = site.read("signals")
    assert len(signals) == len(site.read("zones")) == 939
    expected = signals.sjoin(site.read("districts")).groupby("district").size()
    exported = pandas.read_csv(site.root / "published/summary.csv").set_index("district")
    assert exported["lights"].to_dict() == expected.to_dict()
    assert [each["kind"] for each in site.history("signals")["incidents"]] == ["recall"]
    assert_catalog_is_true(site)
