"""`metrics`, as a process."""

import requests

from tests.spatial_assets.reports.alerting.scraping import Scraped, arrive, points
from tests.support.servers import free_port, running
from tests.support.site import PROGRAM


def get(port):
    return requests.get(f"http://127.0.0.1:{port}/metrics", timeout=60)


def test_exporter_follows_edits_and_fails_rather_than_look_healthy(site, tmp_path):
    arrive(site, "stations", points())
    port, log = free_port(), tmp_path / "log"
    with running([PROGRAM, "metrics", "--port", port], log, port=port, cwd=site.root) as exporter:
        site.configure(added={"source": "added.gpkg"})
        assert Scraped(get(port).text).series("crs_validation_total", layer="added")

        site.config.write_text("layers: [")
        assert (get(port).status_code, get(port).text[:17]) == (503, "layers.yaml, line")
        site.config.unlink()
        assert get(port).status_code == 503
        site.configure()
        assert get(port).ok

        ledger = site.root / ".spatial-assets" / "ledger.db"
        for damage in (lambda: ledger.write_text("no database" * 100), ledger.unlink):
            damage()
            assert get(port).status_code == 503
            assert get(port).text.startswith("The ledger could not be used")
    assert exporter.returncode == 0
    assert (
        log.read_text() == f"Serving metrics at http://127.0.0.1:{port}/metrics. Ctrl-C stops it.\n"
    )


def test_busy_port_is_a_sentence(site, busy_port):
    site.deliver("stations", points())
    exporter = site.start("metrics", "--port", busy_port)
    output, _ = exporter.communicate(timeout=120)
    assert exporter.returncode == 2
    assert output.startswith(f"Metrics cannot be served on 127.0.0.1, port {busy_port}: ")


def test_unreachable_ledger_is_a_sentence_without_its_password(site):
    site.settings["ledger"] = f"postgresql://ann:s3cret@127.0.0.1:{free_port()}/ledger"
    site.deliver("stations", points())
    output = site.cli("metrics", "--once", status=2)
    assert output.startswith("The ledger could not be used")
    assert "s3cret" not in output
