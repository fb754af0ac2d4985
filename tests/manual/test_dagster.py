"""The examples of layers among a Dagster user's own definitions."""

import pkgutil

import dagster as dg
from dagster.components.testing import create_defs_folder_sandbox

from spatial_assets import build_definitions
from spatial_assets.demo import town
from tests.support.manual import commands, configure, example, run_python
from tests.support.site import Site

PARCELS = dg.AssetKey(["geo", "parcels"])


def test_two_projects_merge_and_an_asset_below_gets_the_layer(tmp_path):
    cadastre = Site(tmp_path / "cadastre")
    town.deliver(town.wards(), cadastre.root / "parcels.gpkg")
    configure(cadastre, example("dagster.md", "key_prefix"))
    Site(tmp_path / "transport", key_prefix="transport").deliver("stops", town.stations())

    defs = run_python(tmp_path, example("dagster.md", "Definitions.merge"))[0]["defs"]
    specs = {spec.key: spec for spec in defs.resolve_all_asset_specs()}
    assert specs.keys() == {PARCELS, dg.AssetKey(["transport", "stops"])}
    assert (specs[PARCELS].group_name, [*specs[PARCELS].owners]) == ("cadastre", ["team:gis"])
    assert specs[PARCELS].tags.items() >= {("tier", "gold"), ("domain", "geo")}
    assert "geo_drift_sensor" in [sensor.name for sensor in defs.sensors]

    below = run_python(tmp_path, example("dagster.md", "def parcel_count"))[0]["parcel_count"]
    result = dg.materialize(
        [*defs.assets, below], resources=defs.resources, selection=[PARCELS, below.key]
    )
    assert result.output_for_node("parcel_count") == len(town.WARDS)


def test_function_is_a_source_that_comes_after_an_asset(site):
    configure(site, example("dagster.md", "pulls:stations"))
    (site.root / "pulls.py").write_text("from spatial_assets.demo.town import stations")

    @dg.asset(key=["raw", "token"])
    def token():
        assert site.published() == {}

    defs = build_definitions(site.config)
    assert defs.resolve_asset_graph().get(dg.AssetKey("stations")).parent_keys == {token.key}
    dg.materialize([*defs.assets, token], resources=defs.resources)
    assert len(site.read("stations")) == len(town.stations())


def test_component_is_scaffolded_and_translates_its_groups():
    """By what `dg` calls. test_dg.py runs the program itself, which takes much longer."""
    ((*verb, component, name),) = commands(example("dagster.md", "dg scaffold"))
    assert verb == ["dg", "scaffold", "defs"]
    with create_defs_folder_sandbox() as sandbox:
        folder = sandbox.scaffold_component(pkgutil.resolve_name(component), name)
        (folder / "defs.yaml").write_text(example("dagster.md", "translation:"))
        with sandbox.load_component_and_build_defs(folder) as (_, defs):
            assert (
                defs.resolve_asset_graph().get(dg.AssetKey("parcels")).group_name == "geo_parcels"
            )
