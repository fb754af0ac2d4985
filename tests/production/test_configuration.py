"""What `broker:` requires, and whether the files in deploy/ agree with each other."""

import re
import sys

import dagster as dg
import pytest
import requests
import yaml

from spatial_assets import build_definitions
from spatial_assets.resources.errors import ConfigError
from tests.support.deployment import DEPLOY
from tests.support.servers import free_port, program, running, wait_for
from tests.support.site import Site
from tests.support.web import publisher

SHARED = {
    "broker": "redis://:s3cret@127.0.0.1:1/0",
    "ledger": "postgresql://ann:s3cret@127.0.0.1:1/ledger",
    "store": "s3://bucket/gis",
}


def configured(folder, source="s3://bucket/a.zip", **changes):
    site = Site(folder, **SHARED | changes)
    site.configure(wards={"source": source})
    return site.config


@pytest.mark.parametrize(
    ("changes", "need"),
    [
        ({"ledger": None}, "`ledger:` must be a postgresql://"),
        ({"store": None}, "`store:` must be an s3://"),
        ({"archive": "/srv/archive"}, "`archive:` must be an s3://"),
        ({"broker": "amqp://ann:s3cret@127.0.0.1:1"}, "`broker:` must be a redis://"),
        ({"source": "incoming/a.zip"}, "the source of wards must be a URL"),
    ],
)
def test_workers_that_could_not_share_state_are_refused(tmp_path, changes, need):
    with pytest.raises(ConfigError, match=f"workers share no disk, so {need}") as raised:
        build_definitions(configured(tmp_path, **changes))
    assert "s3cret" not in str(raised.value)


def test_workers_are_refused_a_dagster_instance_on_local_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("SPATIAL_ASSETS_CONFIG", str(configured(tmp_path)))
    with dg.instance_for_test() as instance:
        result = dg.execute_job(dg.reconstructable(refresh_job), instance)
        assert instance.get_runs()[0].is_failure
    (failure,) = (event for event in result.all_events if event.is_job_failure)
    assert "Dagster's own storage must be Postgres" in str(failure.job_failure_data.error)


def refresh_job():
    return build_definitions().resolve_job_def("refresh_sources")


@pytest.mark.parametrize("module", ["dagster_celery", "redis"])
def test_missing_extra_says_what_to_install(tmp_path, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=r"pip install 'spatial-assets\[celery\]'"):
        build_definitions(configured(tmp_path))


@pytest.fixture
def services():
    return yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def test_compose_publishes_on_loopback_alone_and_holds_no_password(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            if value and re.search("PASSWORD|SECRET|AUTH|_URL", name):
                assert re.search(r"\$\{\w+_PASSWORD:\?\}", value), name


def test_compose_gives_each_variable_and_file_that_the_others_need(services):
    files = [DEPLOY / name for name in ("dagster.yaml", "workspace.yaml", "layers.yaml")]
    settings = re.sub("#.*", "", "".join(file.read_text() for file in files))
    needed = set(re.findall(r"(?:env: |\$\{)(\w+)", settings)) - {"DAGSTER_HOME"}
    assert "LEDGER_URL" in needed
    for service in services.values():
        assert "build" not in service or needed <= service["environment"].keys()
        for volume in service.get("volumes", ()):
            assert not volume.startswith(".") or (DEPLOY / volume.partition(":")[0]).exists()
    port = services["exporter"]["command"].split()[-1]
    assert f"127.0.0.1:{port}" in (DEPLOY / "monitoring" / "prometheus.yml").read_text()


def test_compose_loads_one_set_of_rules(services):
    mounted = [DEPLOY / volume.partition(":")[0] for volume in services["grafana"]["volumes"]]
    seen = {file.parent.name for folder in mounted for file in folder.rglob("*.yml")}
    assert seen == {"dashboards", "datasources"}


def test_compose_requires_a_webhook_and_pages_it(services, tmp_path):
    service, port = services["alertmanager"], free_port()
    assert service["environment"]["WEBHOOK"].startswith("${WEBHOOK:?")
    # Its start-up script as it is, but for the image's paths, the wait and the ports.
    shipped = (DEPLOY / "monitoring" / "alertmanager.yml").read_text()
    (tmp_path / "alertmanager.yml").write_text(shipped.replace("group_wait: 30s", "group_wait: 0s"))
    script = service["command"][0].replace("$$", "$").replace("/etc/alertmanager", str(tmp_path))
    script = script.replace("/bin/alertmanager", str(program("prometheus-alertmanager"))).strip()
    script += f" --web.listen-address=127.0.0.1:{port} --cluster.listen-address="
    labels = {"alertname": "CRSDriftDetected", "team": "data-stewardship", "severity": "critical"}
    with publisher() as pager:
        command = ["env", f"WEBHOOK={pager.origin}/hooks/", *service["entrypoint"], script]
        with running(command, tmp_path / "log", port=port, cwd=tmp_path):
            alerts = f"http://127.0.0.1:{port}/api/v2/alerts"
            requests.post(alerts, json=[{"labels": labels}], timeout=60).raise_for_status()
            wait_for(lambda: "/hooks/page" in [sent.path for sent in pager.requests], "the page")
