"""The commands that set up paging, with every address on loopback."""

import subprocess
from contextlib import ExitStack

import requests

from spatial_assets.demo import town
from tests.support.manual import (
    commands,
    configure,
    example,
    require_loopback,
    run_command,
    substituted,
)
from tests.support.servers import free_port, program, running, wait_for
from tests.support.site import PROGRAM
from tests.support.web import publisher


def test_limits_of_a_layer_reach_its_metrics(site):
    town.deliver(town.stations(), site.root / "incoming" / "reports.gpkg")
    configure(site, example("alerts.md", "failures_per_hour"))
    site.settle()
    metrics, labels = site.cli("metrics", "--once"), '{layer="reports",source_group="reports"}'
    assert f"spatial_assets_recent_offending_features_limit{labels} 100.0" in metrics
    assert f"spatial_assets_clean_for_seconds{labels} {7 * 86400.0}" in metrics


def test_servers_start_as_shown_and_take_a_drill_and_a_silence(site, monkeypatch):
    """test_paging.py follows a page from here to the webhook, with shortened intervals."""
    monkeypatch.setenv("no_proxy", "*")
    site.deliver("stations", town.stations())
    (site.root / "token").write_text("made-up-token")
    ports = {name: free_port() for name in ("exporter", "prometheus", "alertmanager")}
    urls = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
    alertmanager_port = {":9093": f":{ports['alertmanager']}"}

    def get(server, path):
        return wait_for(lambda: requests.get(urls[server] + path, timeout=30), server)

    with publisher() as webhook, ExitStack() as servers:

        def start(name, words):
            require_loopback(" ".join(words))
            log = site.root / f"{name}.log"
            servers.enter_context(running(words, log, port=ports[name], cwd=site.root))

        ours = alertmanager_port | {
            ":9090": f":{ports['prometheus']}",
            "https://oncall.example.org": webhook.origin,
            "https://wiki.example.org": webhook.origin,
            "/etc/prometheus/webhook-token": site.root / "token",
        }
        script = substituted(example("alerts.md", "--webhook"), ours)
        metrics, alerts, prometheus, alertmanager, drill = commands(script)
        start("exporter", [PROGRAM, *metrics[1:], f"--port={ports['exporter']}"])
        run_command(site.root, [*alerts, *(f"--{name}={url}" for name, url in urls.items())])
        start("prometheus", [program(prometheus[0]), *prometheus[1:]])
        start("alertmanager", [program(alertmanager[0]), *alertmanager[1:]])
        run_command(site.root, drill)
        assert "spatial_assets_crs_drift_open{" in get("exporter", "/metrics").text
        assert "CRSDriftDetected" in get("prometheus", "/api/v1/rules").text

        get("alertmanager", "/-/ready")
        (amtool,) = commands(substituted(example("alerts.md", "amtool"), alertmanager_port))
        require_loopback(" ".join(amtool))
        subprocess.run([program(amtool[0]), *amtool[1:]], check=True)
        (silence,) = get("alertmanager", "/api/v2/silences").json()
        assert [(m["name"], m["value"]) for m in silence["matchers"]] == [("layer", "stations")]
