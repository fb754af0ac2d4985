"""Layers among a team's own assets."""

import subprocess
import sys

import dagster as dg
import geopandas as gpd
import pytest

from spatial_assets import ConfigError, FrozenLayerError, build_definitions
from spatial_assets.demo import town
from tests.support.daemon import Daemon
from tests.support.site import PROGRAM, Site

STATIONS = town.stations()


def materialize(definitions, instance=None, **options):
    job = definitions.resolve_implicit_global_asset_job_def()
    return job.execute_in_process(instance=instance, raise_on_error=False, **options)


def test_specs_follow_the_settings_and_then_the_hook(site):
    site.settings["key_prefix"] = "geo/raw"
    site.deliver("stations", STATIONS, owners=["team:gis"], tags={"tier": "1"}, group="transit")
    site.deliver("wards", town.wards(), source_group="county hall")
    site.configure(placed={"join": {"left": "stations", "right": "wards", "predicate": "within"}})

    def translate(spec, name):
        return spec.replace_attributes(key="halts") if name == "stations" else spec

    def specs():
        found = build_definitions(site.config, translate=translate).resolve_all_asset_specs()
        return {spec.key.to_user_string(): spec for spec in found}

    first = specs()
    halts, wards, placed = (first[key] for key in ("halts", "geo/raw/wards", "geo/raw/placed"))
    assert (halts.group_name, [*halts.owners], halts.tags["tier"]) == ("transit", ["team:gis"], "1")
    assert (wards.group_name, wards.description) == (
        "county_hall",
        "Delivered as incoming/wards.gpkg.",
    )
    assert placed.description == "stations joined to wards, by within."
    assert {dep.asset_key for dep in placed.deps} == {halts.key, wards.key}
    assert materialize(build_definitions(site.config, translate=translate)).success
    assert set(site.states().values()) == {"ok"}
    site.configure(wards={"crs": 27700, "group": "x"}, stations={"max_loss": 1})
    assert [
        key for key, spec in specs().items() if spec.code_version != first[key].code_version
    ] == ["geo/raw/wards"]


def test_owner_that_dagster_refuses_is_a_mistake_in_the_settings(site):
    site.deliver("stations", STATIONS, owners=["gis"])
    with pytest.raises(ConfigError, match=r"layers\.stations: .*team:"):
        build_definitions(site.config)


def test_two_projects_merge_and_each_ones_sensors_keep_to_it(tmp_path):
    sites = [Site(tmp_path / name, key_prefix=name, poll_every="0s") for name in ("north", "south")]
    for count, each in enumerate(sites, 1):
        each.deliver("stations", STATIONS[: 50 * count])
        each.configure(sizes={"measure": "stations"})
    merged = dg.Definitions.merge(*(build_definitions(each.config) for each in sites))
    dg.Definitions.validate_loadable(merged)
    with dg.DagsterInstance.ephemeral() as instance:
        for each in sites:
            runs = Daemon(each, instance, merged).come_to_rest()
            assert runs == [{f"{each.root.name}/stations", f"{each.root.name}/sizes"}]
        config = {"ops": {"south_record_recall": {"config": {"layer": "south/stations"}}}}
        merged.resolve_job_def("south_recall_layer").execute_in_process(config, instance=instance)
    assert [len(sites[0].read("sizes")), sites[1].states()["sizes"]] == [50, "contaminated"]


def test_asset_takes_a_layer_as_an_argument_unless_it_is_frozen(site):
    site.settings["key_prefix"] = "geo"
    site.deliver("stations", STATIONS)

    given = []

    @dg.asset(ins={"layer": dg.AssetIn(["geo", "stations"])})
    def stations(layer: gpd.GeoDataFrame):
        given.append((len(layer), layer.crs.to_epsg()))

    merged = dg.Definitions.merge(build_definitions(site.config), dg.Definitions([stations]))
    assert (materialize(merged).success, given) == (True, [(120, 4326)])
    site.cli("recall", "stations")
    job = merged.resolve_implicit_global_asset_job_def()
    with pytest.raises(FrozenLayerError):
        job.execute_in_process(asset_selection=[stations.key])


UPSTREAM = """
from pathlib import Path
import dagster as dg

HERE = Path(__file__).parent

@dg.asset(key_prefix="raw")
def login():
    pass

@dg.asset(key_prefix="raw", deps=[login])
def token():
    with (HERE / "tokens.txt").open("a") as file:
        file.write("x")

defs = dg.Definitions([login, token])
"""
PULLS = """
from pathlib import Path
from spatial_assets.demo import town

def stations():
    return town.stations(100 + len((Path(__file__).parent / "tokens.txt").read_text()))
"""


@pytest.fixture
def pulled(site):
    site.settings |= {"definitions": "mine.py", "poll_every": "0s"}
    site.configure(
        pulled={"source": {"python": "pulls:stations"}, "deps": ["raw/token"]},
        sizes={"measure": "pulled"},
    )
    (site.root / "mine.py").write_text(UPSTREAM)
    (site.root / "pulls.py").write_text(PULLS)
    return site


def test_run_materializes_what_a_layer_comes_after_first_and_only_once(pulled):
    assert "pulled: It comes after raw/token, which has never been" in pulled.cli("status")
    pulled.cli("run", "sizes")
    pulled.cli("run")
    assert (len(pulled.read("sizes")), pulled.ledger_rows()["arrivals"]) == (101, 1)


def test_sensors_wait_for_what_a_layer_comes_after_and_then_follow_it(pulled):
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(pulled, instance)
        assert daemon.come_to_rest() == []
        for count, runs in ((101, [{"pulled", "sizes"}]), (102, [{"pulled"}, {"sizes"}])):
            daemon.job([dg.AssetKey(["raw", "token"])]).execute_in_process(instance=instance)
            assert daemon.come_to_rest() == runs
            assert len(pulled.read("sizes")) == count


def test_layer_waits_for_a_key_that_nothing_defines_until_it_is_materialized_elsewhere(site):
    site.settings["poll_every"] = "0s"
    site.deliver("stations", STATIONS, deps=["raw/tokn"])
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(site, instance)
        assert daemon.come_to_rest() + daemon.come_to_rest() == []
        assert "raw/tokn, which nothing here defines" in daemon.checks[0].description
        instance.report_runless_asset_event(dg.AssetMaterialization(["raw", "tokn"]))
        assert daemon.come_to_rest() + daemon.come_to_rest() == [{"stations"}]


def test_layer_can_come_after_another_without_being_built_from_it(site):
    site.deliver("a", STATIONS, deps=["z"])
    site.deliver("z", town.wards())
    told = site.cli("run")
    assert told.index("z: published") < told.index("a: published")
    site.cli("recall", "z")
    assert site.states() == {"a": "ok", "z": "recalled"}


@pytest.mark.parametrize(
    "result",
    [
        "frame",
        "frame.to_arrow()",
        "pa.table(frame.to_arrow(geometry_encoding='geoarrow')).to_reader(50)",
    ],
)
@pytest.mark.slow_cases
def test_functions_delivery_is_snapshotted_and_gated_like_a_file(site, result):
    def deliver(frame):
        code = "import pyarrow as pa\nfrom spatial_assets.demo import town\n"
        (site.root / "pulls.py").write_text(f"{code}def go():\n frame = {frame}\n return {result}")

    site.configure(pulled={"source": {"python": "pulls:go"}, "columns": {"n": "docks"}})
    deliver("town.stations()")
    site.settle()
    assert site.read("pulled")["n"].tolist() == STATIONS["docks"].tolist()
    deliver("town.mislabelled(town.stations(), 3857, 27700)")
    assert "repair pulled --crs EPSG:3857" in site.settle(status=1)


@pytest.mark.parametrize(
    ("body", "status", "told"),
    [
        ("return 1 / 0", 2, "failed at pulls.py, line 4: ZeroDivisionError"),
        ("return pa.table({'a': [1]})", 2, "no layer with geometry. If it is meant to be a table"),
        ("return [1]", 2, "gave list, not a GeoDataFrame, a DataFrame"),
        ("return pa.table(town.stations().to_wkb())", 1, "The data declares no CRS"),
    ],
)
@pytest.mark.slow_cases
def test_function_that_gives_no_delivery_is_named(site, body, status, told):
    site.configure(pulled={"source": {"python": "pulls:go"}})
    code = f"import pyarrow as pa\nfrom spatial_assets.demo import town\ndef go():\n {body}"
    (site.root / "pulls.py").write_text(code)
    assert told in site.settle(status=status)


HOST = """
import sys
{first}
import resources, sensors.mine, checks
import spatial_assets

job = spatial_assets.build_definitions("layers.yaml").resolve_implicit_global_asset_job_def()
assert job.execute_in_process().success
assert resources.errors == sensors.mine.OWNER == checks.OWNER == "the host's"
try:
    spatial_assets.read_layer("ponds")
except spatial_assets.ConfigError:
    print(len(spatial_assets.read_layer("stations")))
"""


def test_definitions_import_the_users_own_resources_from_any_folder(site):
    site.settings["definitions"] = "definitions.py"
    site.deliver("stations", STATIONS)
    (site.root / "resources.py").write_text("import dagster\nTHEIRS = dagster.Definitions()")
    (site.root / "definitions.py").write_text("from resources import THEIRS as defs")
    command = [PROGRAM, "status", "-c", site.config]
    assert "never_built" in subprocess.check_output(command, cwd=site.root.parent, text=True)


@pytest.mark.parametrize("first", ["", "from spatial_assets import SpatialAssetsComponent"])
@pytest.mark.slow_cases
def test_hosts_own_resources_and_sensors_stay_its_own(site, first):
    site.deliver("stations", STATIONS, where="docks >= 0")
    (site.root / "sensors").mkdir()
    files = {"resources.py": "errors", "sensors/mine.py": "OWNER", "checks.py": "OWNER"}
    for file, name in {**files, "sensors/__init__.py": "_"}.items():
        (site.root / file).write_text(f'{name} = "the host\'s"')
    command = [sys.executable, "-c", HOST.format(first=first)]
    result = subprocess.run(command, cwd=site.root, capture_output=True, text=True)
    assert result.stdout.split() == ["120"], result.stderr[-2000:]
