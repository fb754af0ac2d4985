"""The examples of notifications, the report, cron and GitHub Actions."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from spatial_assets.demo import town
from spatial_assets.pipeline.project import Project
from spatial_assets.reports.links import Links
from tests.support.inboxes import webhook
from tests.support.manual import commands, configure, example, run_command, substituted
from tests.support.object_store import object_store
from tests.support.servers import program
from tests.support.site import PROGRAM, Site
from tests.support.web import publisher

STATIONS = town.stations().to_crs(4326)
WRONG = town.mislabelled(STATIONS, really=3857)


def test_each_address_shown_gets_the_drill(site, monkeypatch):
    configure(site, example("notifications.md", "BIKES_URL"))
    with webhook() as hook:
        for variable in ("SLACK_URL", "MAIL_URL", "BIKES_URL"):
            monkeypatch.setenv(variable, hook.address)
        site.cli("drill")
        assert len(hook.take()) == 3


def test_reports_commands_and_links(site):
    site.deliver("stations", STATIONS)
    site.settle()
    for words in commands(example("report.md", "--months")):
        run_command(site.root, words)
    assert "Deliveries from stations" in (site.root / "stations.html").read_text()

    site.config.write_text(example("report.md", "ui_url"))
    assert Links(Project.open(site.config)).report.endswith("/gis/report.html")


def test_crontab_mails_a_stop_once_and_keeps_the_page_current(site):
    crontab = substituted(
        example("scheduled.md", "MAILTO"),
        {"/srv/city/.venv/bin": Path(PROGRAM).parent, "/srv/city": site.root},
    )
    *variables, entry = crontab.splitlines()
    environment = dict(line.split("=", 1) for line in variables)

    def night():
        line = entry.split(maxsplit=5)[5]
        done = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    with webhook() as hook:
        site.settings["notify"] = "${SLACK_URL}"
        site.deliver("stations", WRONG)
        site.settle(status=1)
        (site.root / "secrets.sh").write_text(f"export SLACK_URL='{hook.address}'")
        assert night().startswith("stations: rejected")
        assert night() == ""
        assert len(hook.take()) == 1
    assert "1 layer needs you" in (site.root / "report.html").read_text()


@pytest.mark.long
def test_workflow_remembers_its_baseline_from_one_fresh_checkout_to_the_next(tmp_path, postgres):
    (job,) = yaml.safe_load(example("scheduled.md", "runs-on"))["jobs"].values()
    scripts = [step["run"] for step in job["steps"] if "spatial-assets" in step.get("run", "")]

    with object_store(tmp_path) as s3, publisher() as web, webhook() as hook:
        s3.client.create_bucket(Bucket="bucket")
        secrets = os.environ | {"LEDGER_URL": postgres.new_database(), "SLACK_URL": hook.address}
        environment = os.environ | {"PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}"}
        for name, value in job["env"].items():
            environment[name] = secrets[re.fullmatch(r"\$\{\{ secrets\.(\w+) }}", value)[1]]

        def night(number, frame):
            web.offer("/stations.geojson", frame.to_json(drop_id=True).encode())
            checkout = Site(tmp_path / str(number) / "city")
            layers = example("scheduled.md", "s3://bucket/published")
            configure(checkout, substituted(layers, {"https://example.org": web.origin}))
            for script in scripts:
                bash = ["bash", "-e", "-c", script]
                subprocess.run(bash, cwd=checkout.root, env=environment, check=True)
            return (checkout.root / "report.html").read_text()

        assert "Nothing needs you" in night(1, STATIONS)
        assert "A map of stations" in night(2, STATIONS.drop(columns="docks"))
        assert [title for title, _ in hook.take()] == ["city: stations rejected (schema)"]


@pytest.mark.parametrize("settings", [{}, {"ledger": "ledger.db", "archive": "state/archive"}])
def test_git_takes_neither_the_ledger_nor_the_deliveries(tmp_path, settings):
    site = Site(tmp_path, **settings)
    (tmp_path / ".gitignore").write_text("incoming/\npublished/")
    site.deliver("stations", STATIONS)
    site.settle()
    site.deliver("stations", WRONG)
    site.settle(status=1)

    git = [program("git"), "-C", tmp_path]
    for words in (["init", "-q"], ["add", "-A"]):
        subprocess.run([*git, *words], check=True)
    added = subprocess.check_output([*git, "ls-files"], text=True).split()
    assert [file for file in added if not file.endswith(".gitignore")] == ["layers.yaml"]
