"""`promtool test rules` on the shipped rules, fed with what the real exporter said each minute."""

import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import shapely
import yaml
from prometheus_client import generate_latest

from spatial_assets.demo import town
from spatial_assets.reports.alerting.exporter import Exporter
from spatial_assets.resources.ledger.tables import IncidentKind
from tests.spatial_assets.reports.alerting.scraping import (
    TOWN,
    WEST_OF_TOWN,
    Scraped,
    arrive,
    in_mercator,
    let_pass,
    points,
    update,
)
from tests.support.servers import program

RULES = Path(__file__).parents[4] / "deploy" / "monitoring" / "rules.yml"
DRIFT, DOMAIN, CASCADE = "CRSDriftDetected", "CRSCoordinateDomainViolation", "CRSCascadeFrozen"
CLIMBING, CLEAN = "CRSFailuresClimbing", "CRSCleanSourceFailing"
BLOCKED, EXTENT = "LayerBlocked", "LayerOutsideExpectedExtent"


class Timeline:
    def __init__(self, site):
        self.site, self.minute = site, 0
        self.series, self.expected = defaultdict(dict), []

    def before_prometheus(self, **duration):
        let_pass(self.site, **duration)

    def watch(self, minutes, *firing, exporter_up=True):
        """For this many minutes, exactly these alerts fire."""
        project = self.site.project
        exporter = Exporter(project)
        for _ in range(minutes):
            self._record("up", {}, int(exporter_up))
            if exporter_up:
                for sample in Scraped(generate_latest(exporter).decode()).samples:
                    self._record(sample.name, sample.labels, sample.value)
            self.expected.append(
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": f"{self.minute}m",
                    "exp_samples": [{"labels": f'{{alertname="{n}"}}', "value": 1} for n in firing],
                }
            )
            self.minute += 1
            let_pass(self.site, minutes=1)

    def _record(self, name, labels, value):
        labels = labels | {"job": "spatial-assets", "instance": "exporter"}
        written = ",".join(f'{key}="{text}"' for key, text in labels.items())
        self.series[f"{name}{{{written}}}"][self.minute] = value

    def verify(self):
        inputs = [
            {
                "series": name,
                "values": " ".join(str(at.get(m, "stale")) for m in range(self.minute)),
            }
            for name, at in self.series.items()
        ]
        test = {"interval": "1m", "input_series": inputs, "promql_expr_test": self.expected}
        file = self.site.root / "scenario.yml"
        file.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
        done = subprocess.run(
            [program("promtool"), "test", "rules", file], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def timeline(site):
    return Timeline(site)


def test_national_reexport_fires_climbing_and_clean_source_until_it_is_repaired(site, timeline):
    arrive(site, "addresses", points(5000))
    timeline.before_prometheus(days=45)
    arrive(site, "addresses", in_mercator(5000))
    timeline.watch(5, DRIFT)
    timeline.watch(5, DRIFT, DOMAIN)
    timeline.watch(5, DRIFT, DOMAIN, CLEAN)
    timeline.watch(3, DRIFT, DOMAIN, CLEAN, CLIMBING)
    site.cli("repair", "addresses", "--crs", "EPSG:3857")
    update(site, "addresses")
    timeline.watch(2)
    timeline.verify()


def test_small_municipality_fires_clean_source_and_not_climbing(site, timeline):
    arrive(site, "benches", points(12))
    timeline.before_prometheus(days=31)
    timeline.watch(2)
    arrive(site, "benches", in_mercator(12))
    timeline.watch(5, DRIFT)
    timeline.watch(5, DRIFT, DOMAIN)
    timeline.watch(10, DRIFT, DOMAIN, CLEAN)
    timeline.verify()


def test_messy_source_pages_only_on_a_spike(site, timeline):
    for hour in range(3):
        arrive(site, "reports", points(1000, strays=2, edition=hour), quarantine_up_to=0.05)
        timeline.watch(60 if hour == 1 else 20)
        timeline.before_prometheus(minutes=0 if hour == 1 else 40)
    assert arrive(site, "reports", points(1000, strays=40, edition=3)) == "ok"
    timeline.watch(15)
    timeline.watch(3, CLIMBING)
    timeline.before_prometheus(minutes=43)
    timeline.watch(1)
    timeline.verify()


def test_stale_extent_is_a_ticket_and_never_a_page(site, timeline):
    site.configure(sizes={"measure": "stations"})
    arrive(site, "stations", points(), extent=TOWN)
    update(site, "sizes")
    timeline.before_prometheus(days=45)
    assert arrive(site, "stations", points(400), extent=WEST_OF_TOWN) == "rejected"
    timeline.watch(20, EXTENT)
    timeline.verify()


def test_each_source_has_its_own_limits(site, timeline):
    arrive(site, "stations", points(), alerts={"failures_per_hour": 1, "clean_for": "2d"})
    timeline.before_prometheus(days=3)
    arrive(site, "stations", points(strays=2))
    timeline.watch(10, BLOCKED)
    timeline.watch(5, BLOCKED, CLEAN)
    timeline.watch(1, BLOCKED, CLEAN, CLIMBING)
    timeline.verify()


def test_recall_is_one_alert_until_the_last_layer_is_rebuilt(site, timeline):
    site.configure(sizes={"measure": "stations"}, again={"measure": "stations"})
    for edition in range(2):
        arrive(site, "stations", points(edition=edition))
    for name in ("sizes", "again"):
        update(site, name)
    site.cli("recall", "stations")
    for name in ("stations", "sizes", "again"):
        timeline.watch(1, CASCADE)
        update(site, name)
    timeline.watch(1)
    timeline.verify()


@pytest.mark.parametrize("fault", ["invalid", "incomplete", "unreadable", "empty join"])
@pytest.mark.slow_cases
def test_no_blocked_layer_goes_unnoticed(site, timeline, fault):
    arrive(site, "wards", town.wards())
    if fault == "invalid":
        wards, (x, y) = town.wards(), (town.WEST, town.SOUTH)
        wards.loc[0, "geometry"] = shapely.Polygon([(x, y), (x + 9, y + 9), (x + 9, y), (x, y + 9)])
        arrive(site, "wards", wards)
    elif fault == "incomplete":
        arrive(site, "stations", town.stations())
        arrive(site, "stations", town.stations()[:2])
    elif fault == "unreadable":
        (site.root / "incoming" / "wards.gpkg").write_text("<html>Gone</html>")
        update(site, "wards")
    else:
        arrive(site, "far", points().set_geometry(points().translate(1, 1)))
        site.configure(joined={"join": {"left": "far", "right": "wards"}})
        update(site, "joined")
    timeline.watch(2, BLOCKED)
    timeline.verify()


def test_source_that_stops_delivering_gets_a_ticket(site, timeline):
    arrive(site, "stations", points(), expected_every="7d")
    timeline.before_prometheus(days=6)
    timeline.watch(1)
    timeline.before_prometheus(days=1)
    timeline.watch(1, "DeliveryOverdue")
    (site.root / "incoming" / "stations.gpkg").unlink()
    update(site, "stations")
    timeline.watch(5, "DeliveryOverdue")
    timeline.watch(1, "DeliveryOverdue", "LayerRefreshFailing")
    timeline.verify()


def test_crashing_runs_are_reported_before_and_after_the_sensor_gives_up(site, timeline):
    arrive(site, "stations", points())
    with site.project.ledger.write() as records:
        records.progress("stations").attempts = 2
    timeline.watch(5)
    timeline.watch(1, "SpatialAssetsRunsCrashing")
    with site.project.ledger.write() as records:
        records.progress("stations").attempts = 0
        records.report_incident("stations", IncidentKind.FAILURE, "crashed", "No run finished.")
    timeline.watch(6, "SpatialAssetsRunsCrashing")
    timeline.verify()


def test_grafanas_query_has_no_data_only_while_the_exporter_is_down(site, timeline):
    (group,) = yaml.safe_load((RULES.parent / "grafana/alerting/spatial-assets.yml").read_text())[
        "groups"
    ]
    (rule,) = (rule for rule in group["rules"] if rule["title"] == DRIFT)
    arrive(site, "stations", points())
    timeline.watch(1)
    arrive(site, "stations", in_mercator())
    timeline.watch(1, DRIFT)
    timeline.watch(1, DRIFT, exporter_up=False)
    timeline.expected += [
        {
            "expr": f"sum({rule['data'][0]['model']['expr']})",
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": "{}", "value": value} for value in values],
        }
        for minute, values in enumerate([[0], [1], []])
    ]
    timeline.verify()


def test_exporter_outage_is_reported_and_does_not_resolve_a_page(site, timeline):
    arrive(site, "stations", points())
    arrive(site, "stations", in_mercator())
    timeline.watch(1, DRIFT)
    timeline.watch(5, DRIFT, exporter_up=False)
    timeline.watch(2, DRIFT, "SpatialAssetsExporterDown", exporter_up=False)
    arrive(site, "stations", points(edition=1))
    timeline.watch(1)
    timeline.verify()
