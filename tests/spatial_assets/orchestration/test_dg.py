"""The wheel, in a project made by Dagster's own scaffolder."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from dagster import DagsterInstance

from spatial_assets.demo import town
from tests.support.servers import STARTUP, program
from tests.support.site import PROGRAM

REPOSITORY = Path(__file__).parents[3]
OURS = ("spatial_assets", "sensors", "resources", "checks")
ASSETS = """
from pathlib import Path

import dagster as dg
import resources

HERE = Path(__file__).parent


@dg.asset
def download():
    (HERE / "geo" / "waiting.gpkg").rename(HERE / "geo" / "stations.gpkg")


@dg.asset(ins={"layer": dg.AssetIn(["geo", "stations"])})
def report(layer):
    (HERE / "report.txt").write_text(f"{len(layer)} {resources.NOUN}")
"""
LAYERS = """
layers:
  stations: {source: stations.gpkg, deps: [download]}
  wards: {source: {python: "agency.pulls:wards"}}
"""
TRANSLATION = """\
type: spatial_assets.SpatialAssetsComponent
attributes:
  translation: {key: "geo/{{ layer }}", group_name: "geo_{{ layer }}"}
"""


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def environment_with_the_wheel(folder):
    """Its dependencies are those of the tests' own environment."""
    source, home = folder / "source", folder / "venv"
    for name in OURS:
        ignored = shutil.ignore_patterns("*.pyc")
        shutil.copytree(REPOSITORY / name, source / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)  # the wheel from the sdist
    venv.create(home, symlinks=True)
    packages = next(home.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    wheel = next(source.glob("dist/*.whl"))
    install = ["-m", "pip", "install", "--no-deps", "--no-index", "--target"]
    run(sys.executable, *install, packages, wheel)
    assert {path.name for path in packages.iterdir()} & {*OURS} == {"spatial_assets"}
    return home, packages


def test_component_is_scaffolded_checked_listed_and_launched_between_a_users_assets(tmp_path):
    programs = Path(sys.executable).parent
    home, packages = environment_with_the_wheel(tmp_path)
    project = tmp_path / "agency"
    environment = os.environ | {"PYTHONPATH": STARTUP}
    environment |= {
        "PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "VIRTUAL_ENV": str(home),
        "HOME": str(tmp_path),
        "DAGSTER_HOME": str(tmp_path),
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
    }
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    (tmp_path / ".config").mkdir()
    (tmp_path / ".config" / "dg.toml").write_text("[cli.telemetry]\nenabled = false")
    run(program("create-dagster", programs), "project", project, "--no-uv-sync", env=environment)
    (packages / "agency.pth").write_text(str(project / "src"))
    (project / "src" / "resources.py").write_text('NOUN = "stations"')
    (project / "sensors.py").write_text("")

    def dg(*words):
        command = [home / "bin" / "python", program("dg", programs), *words]
        return run(*command, cwd=project, env=environment)

    dg("scaffold", "defs", "spatial_assets.SpatialAssetsComponent", "geo")
    defs = project / "src" / "agency" / "defs"
    dg("check", "defs")
    config = defs / "geo" / "layers.yaml"
    config.write_text(config.read_text().partition("layers:")[0] + LAYERS)
    (defs.parent / "pulls.py").write_text("from spatial_assets.demo.town import wards")
    (defs / "geo" / "defs.yaml").write_text(TRANSLATION)
    (defs / "assets.py").write_text(ASSETS)
    town.deliver(town.stations(), defs / "geo" / "waiting.gpkg")
    listed = {
        each["asset_key"]: each for each in json.loads(dg("list", "defs", "--json"))["assets"]
    }
    stations = listed["geo/stations"]
    assert (stations["dependency_keys"], stations["group_name"]) == (["download"], "geo_stations")
    dg("launch", "--assets", "*")
    assert (defs / "report.txt").read_text() == "120 stations"

    town.deliver(town.stations(130), defs / "geo" / "stations.gpkg")
    run(home / "bin" / "python", PROGRAM, "-c", config, "run", cwd=project, env=environment)
    assert (defs / "report.txt").read_text() == "130 stations"
    with DagsterInstance.from_config(str(tmp_path)) as instance:
        keys = {key.to_user_string() for key in instance.get_asset_keys()}
    assert keys == {"download", "geo/stations", "geo/wards", "report"}
