import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

from spatial_assets.demo import town
from tests.support.manual import complaints
from tests.support.servers import wait_for
from tests.support.shapes import BOWTIE, SQUARE, frame, relabelled
from tests.support.site import PROGRAM

STATIONS = town.stations().to_crs(4326)


def test_check_says_the_same_in_json_words_and_exit_status(site):
    good = town.deliver(STATIONS, site.root / "good.gpkg")
    bad = town.deliver(town.mislabelled(STATIONS, really=3857), site.root / "bad.gpkg")
    assert "good.gpkg: passed" in site.cli("check", good)
    report = json.loads(site.cli("check", bad, "--baseline", good, "--json", status=1))
    expected = {
        "passed": False,
        "verdict": "out_of_domain",
        "declared_crs": "EPSG:4326",
        "features": 120,
        "offending": 120,
        "invalid": 0,
    }
    assert report.items() >= expected.items()
    assert (
        report["candidates"][0]["crs"],
        report["candidates"][0]["residual_m"],
        len(report["bounds"]),
    ) == ("EPSG:3857", 0, 4)
    assert report["message"] in site.cli("check", bad, "--baseline", good, status=1)
    assert "There is no file" in site.cli("check", site.root / "absent.gpkg", status=2)
    assert "four numbers" in site.cli("check", good, "--expect-bbox", "1,2", status=2)


def test_check_imports_no_dagster(site):
    path = town.deliver(STATIONS, site.root / "a.gpkg")
    traced = subprocess.run(
        [sys.executable, "-X", "importtime", PROGRAM, "check", path],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in traced.stderr.splitlines()}
    assert "pyproj" in imported
    assert not imported & {"dagster", "sqlalchemy", "scipy"}


def test_publishers_text_cannot_drive_the_terminal(site):
    site.deliver("plots", frame([SQUARE], **{"a\x1b[2Jb": [1]}))
    site.cli("run")
    site.deliver("plots", frame([SQUARE]))
    assert 'column "a?[2Jb" is gone' in site.cli("run", status=1)


def test_init_writes_a_project_that_runs_and_says_what_each_layer_needs(site):
    data = site.root / "my data"
    town.deliver(town.wards(), data / "2026 Wards.shp")
    town.deliver(frame([SQUARE, BOWTIE]), data / "plots.gpkg")
    town.deliver(relabelled(STATIONS, None), data / "mystery.parquet")
    for name in ("streets", "stations"):
        getattr(town, name)().to_file(data / "town.gpkg", layer=name)
    (data / "notes.csv").write_text("author,remark\nann,fine\n")
    (site.root / "definitions.py").write_text("# mine")
    site.cli("init", data)
    assert (site.root / "definitions.py").read_text() == "# mine"
    assert "exists already" in site.cli("init", data, status=2)
    assert "# crs: EPSG:…  # needed" in site.config.read_text()
    site.cli("run", status=1)
    assert site.states() == {
        "layer_2026_wards": "ok",
        "mystery": "rejected",
        "notes": "ok",
        "plots": "ok",
        "streets": "ok",
        "stations": "ok",
    }


def test_run_on_a_terminal_shows_progress_and_no_dagster_log(site):
    site.deliver("stations", town.stations(200_000), ".parquet")
    (site.root / "resources.py").write_text("raise ImportError")
    screen, terminal = pty.openpty()
    shown = b""
    with (
        site.start(
            "run", stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
        ) as run,
        suppress(OSError),
    ):
        os.close(terminal)
        while block := os.read(screen, 4096):
            shown += block
    os.close(screen)
    assert run.returncode == 0
    assert "━" in shown.decode()
    assert b"200,000 features" in shown
    assert not any(word in shown for word in (b"DEBUG", b"dagster", b"Warning"))


def test_status_shows_a_waiting_delivery_and_an_overdue_one(site):
    site.deliver("stations", STATIONS, expected_every="0.001s")
    assert (
        site.status()["layers"]["stations"].items()
        >= {"state": "never_built", "version": None}.items()
    )
    site.cli("run")
    assert "overdue" in site.cli("status")
    site.deliver("stations", STATIONS[1:])
    assert site.states() == {"stations": "stale"}
    assert 'There is no layer "station"' in site.cli("run", "station", status=2)


def test_demo_tells_its_story(tmp_path):
    demo = subprocess.run(
        [sys.executable, "-m", "spatial_assets.demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (demo.returncode, complaints(demo.stderr)) == (0, "")
    for words in (
        "schools: rejected (displaced)",
        "As EPSG:32630 (WGS 84 / UTM zone 30N)",
        "24 features from EPSG:32630",
        "rejected (out_of_domain)",
        "└─ clinics_by_ward",
        "from EPSG:4277",
        "layers.yaml dev",
    ):
        assert words in demo.stdout


def test_run_says_that_a_file_was_replaced_meanwhile(site):
    site.deliver("stations", STATIONS)
    site.configure(below={"python": "publisher:resend", "inputs": ["stations"]})
    (site.root / "publisher.py").write_text(
        "from pathlib import Path\ndef resend(layer):\n"
        "    layer[:100].to_file(Path(__file__).with_name('incoming') / 'stations.gpkg')\n"
        "    return layer\n"
    )
    assert "stations: Its source changed during this run" in site.cli("run")
    site.layers.pop("below")
    site.configure()
    output = site.cli("run")
    assert ("100 features" in output, "changed during" in output) == (True, False)


def test_ctrl_c_stops_the_run_at_once(site):
    site.deliver("stations", STATIONS)
    site.configure(**{name: {"python": "slow:wait", "inputs": ["stations"]} for name in "ab"})
    (site.root / "slow.py").write_text(
        "import os, time\ndef wait(layer):\n    if not os.path.exists('started'):\n"
        "        os.mkdir('started')\n        time.sleep(120)\n    return layer\n"
    )
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with site.start("run", preexec_fn=listen, start_new_session=True) as run:
        wait_for((site.root / "started").exists, "the first function")
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        output = run.stdout.read()
    assert (run.returncode, list(site.published())) == (130, ["stations.parquet"]), output
    assert output.splitlines()[-1].startswith("Interrupted")
    assert "Traceback" not in output


def test_init_keeps_a_table_and_a_file_whose_encoding_hides_what_it_is(site):
    incoming = site.root / "incoming"
    incoming.mkdir(parents=True)
    (incoming / "encoding.csv").write_text("name,meaning\nn,a number\n")
    (incoming / "streets.csv").write_bytes("Straße,x,y\nA,1,2\n".encode("cp1252"))
    site.cli("init", incoming)
    assert [*site.project.config.layers] == ["encoding", "streets"]
