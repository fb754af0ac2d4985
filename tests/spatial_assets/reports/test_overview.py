"""The report on a whole project. `test_month.py` has its figures over a longer time."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import pytest
import requests
import time_machine
import yaml

from spatial_assets.demo import town
from spatial_assets.pipeline.versions import changes
from spatial_assets.reports.overview.serving import serving_report

STATIONS = town.stations()
WRONG = town.mislabelled(STATIONS, really=3857)
NIGHT = datetime(2041, 3, 31, 23, 30, tzinfo=UTC)


def report(site, *options):
    return json.loads(site.cli("report", "--json", *options))


def page(site, *options):
    site.cli("report", "-o", site.root / "report.html", *options)
    return (site.root / "report.html").read_text()


@pytest.fixture
def troubled(site):
    site.deliver("sound", town.clinics())
    site.deliver("stations", STATIONS, source_group="Bikes")
    site.deliver("wards", town.wards(), source_group="Survey")
    site.configure(joined={"join": {"left": "stations", "right": "wards"}})
    site.settle()
    site.deliver("stations", WRONG)
    site.settle(status=1)
    site.cli("recall", "wards", "--why", "<script>alert(1)</script>")
    return site


def test_what_is_unsafe_comes_first_in_the_report_and_in_status(troubled):
    found = report(troubled)
    assert [(c["layer"], c["urgency"], c["frozen"]) for c in found["concerns"]] == [
        ("wards", "unsafe", ["wards", "joined"]),
        ("stations", "waiting", []),
    ]
    assert found["layers"] == {"unsafe": 2, "waiting": 1, "overdue": 0, "behind": 0, "ok": 1}
    assert all(concern["steps"] for concern in found["concerns"])

    status = troubled.cli("status", status=1)
    assert (
        status.index("wards: recalled.")
        < status.index("stations: rejected")
        < status.index("LAYER")
    )
    table = status.partition("LAYER")[2]
    assert re.findall(r"(?m)^(\w+)  ", table) == ["wards", "joined", "stations", "sound"]
    trouble = troubled.cli("status", "--trouble", status=1)
    assert "sound" not in trouble.replace(str(troubled.root), "")
    assert "1 other layer up to date." in trouble


def test_page_needs_no_delivery_escapes_text_and_changes_nothing(troubled):
    for folder in ("incoming", "published", ".spatial-assets/snapshots"):
        shutil.rmtree(troubled.root / folder)
    for file in troubled.root.glob(".spatial-assets/versions/*/*/data.parquet"):
        file.unlink()
    before, html = troubled.ledger_rows(), page(troubled)
    assert "A map of stations" in html
    assert "&lt;script&gt;alert(1)" in html
    assert "<script" not in html
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    assert troubled.ledger_rows() == before


def test_launchpad_is_filled_in_with_the_printed_command(troubled):
    troubled.settings |= {"ui_url": "https://dagster.example.org/", "key_prefix": "geo"}
    troubled.configure()
    undo = report(troubled)["concerns"][0]["steps"][-1]
    address, config = undo["launchpad"].split("?config=")
    assert address == "https://dagster.example.org/guess/geo_accept_layer/playground/setup"
    fields = yaml.safe_load(unquote(config))["ops"]["geo_record_accept"]["config"]
    assert (
        undo["action"] == f"spatial-assets accept {fields['layer']} --version {fields['version']}"
    )


def test_publishers_own_page_says_nothing_of_others_or_of_our_reasons(troubled):
    html = page(troubled, "--publisher", "Survey")
    assert "found to be wrong after it had been published" in html
    private = ("Bikes", "stations", "joined", "alert(1)", str(troubled.root))
    assert [word for word in private if word in html] == []
    assert "Bikes, Survey, sound" in troubled.cli("report", "--publisher", "survey", status=2)


def test_served_page_is_current_and_only_for_this_machines_own_names(troubled, busy_port):
    with serving_report(troubled.project, busy_port) as url:
        assert "2 layers must not be used" in requests.get(url).text
        troubled.cli("accept", "wards")
        assert "must not be used" not in requests.get(url, {"since": "7d"}).text
        assert requests.get(url, headers={"Host": "example.org"}).status_code == 403
        assert requests.get(url, {"since": "soon"}).status_code == 400
        assert requests.get(url, {"publisher": "Nobody"}).status_code == 404
        assert requests.post(url).status_code == 501


@pytest.mark.slow_cases
def test_months_and_dates_are_those_of_the_projects_time_zone(any_ledger_site):
    site = any_ledger_site
    site.settings["timezone"] = "Europe/Berlin"
    with time_machine.travel(NIGHT - timedelta(days=9)) as clock:
        site.deliver("stations", STATIONS, expected_every="2d")
        site.settle()
        clock.move_to(NIGHT)  # it is April in Berlin
        (site.root / "incoming/stations.gpkg").write_text("<html>Please log in</html>")
        site.settle(status=2)
        clock.shift(timedelta(hours=5))
        site.deliver("stations", town.stations(125))
        site.settle()

        (record,) = report(site, "--months", "2")["publishers"]
        assert [[*month.values()] for month in record["months"]] == [
            ["2041-03", 1, 0],
            ["2041-04", 2, 1],
        ]
        assert record["reasons"] == {"We received a web page, and not the data": 1}
        hours = [round(s / 3600) for s in (*record["late_by_s"], *record["mended_in_s"])]
        assert hours == [7 * 24, 5]
        assert report(site, "--since", "2041-04-01T06:00")["changed"][0]["counts"]["added"] == 5
        clock.shift(timedelta(hours=1))
        assert report(site, "--since", "2041-04-01T07:00")["unchanged"] == ["stations"]


def test_rollback_and_a_large_layer_without_a_key_are_given_no_made_up_counts(site, monkeypatch):
    monkeypatch.setattr(changes, "MOST_ROWS_WITHOUT_KEY", 130)
    site.deliver("small", STATIONS)
    site.deliver("large", town.stations(140))
    site.settle()
    since = datetime.now(UTC).isoformat()
    site.deliver("small", town.stations(125))
    site.deliver("large", town.stations(150))
    site.settle()
    site.cli("recall", "small")
    site.settle()

    changed = report(site, "--since", since)["changed"]
    assert [(c["layer"], c["features_before"], c["features"], c["counts"]) for c in changed] == [
        ("large", 140, 150, None),
        ("small", 120, 120, None),
    ]
    text = site.cli("report", "--since", since)
    assert "150 features, from 140  changed rows were not counted" in text
    assert "recalled, and rolled back to version" in text


@pytest.mark.parametrize("since", ["yesterday", "2999-01-01", "24", "99999999w"])
def test_time_that_is_none_is_refused(site, since):
    site.deliver("stations", STATIONS)
    assert site.cli("report", "--since", since, status=2).startswith(f'--since: "{since}" is')


def test_project_that_has_never_run_has_a_report(site):
    site.deliver("stations", STATIONS)
    assert "Waiting for a run, or for an input: stations." in site.cli("report")
    assert "waiting for a run" in page(site)


def test_delivery_that_was_accepted_and_then_recalled_did_not_prove_right(site):
    site.deliver("stations", STATIONS)
    site.settle()
    site.deliver("stations", STATIONS.drop(columns="docks"))
    for decision in ("accept", "recall"):
        site.settle(status=None)
        site.cli(decision, "stations")
    (record,) = report(site)["publishers"]
    assert (record["stopped"], record["withdrawn"], record["months"][-1]["faults"]) == (1, 1, 1)
    assert "proved right" not in site.cli("report")
