import re
import subprocess
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from prometheus_client import generate_latest

from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.demo import town
from spatial_assets.pipeline.incidents.audit import audit
from spatial_assets.reports.alerting.exporter import Exporter
from spatial_assets.resources.storage.digests import checksum
from tests.spatial_assets.reports.alerting.scraping import (
    TOWN,
    WEST_OF_TOWN,
    Scraped,
    arrive,
    in_mercator,
    let_pass,
    points,
    scrape,
    update,
)
from tests.support.servers import program

VERDICTS, DRIFTS = "crs_validation_total", "gis_spatial_crs_drift_total"
RATIO, DRIFT_OPEN = "gis_spatial_coordinate_out_of_domain_ratio", "spatial_assets_crs_drift_open"
OFFENDING = "spatial_assets_recent_offending_features"
SPELL = "spatial_assets_broken_clean_spell_seconds"
PUBLISHED_RATIO = "spatial_assets_published_out_of_domain_ratio"


def days_clean(site):
    return timedelta(seconds=scrape(site).value(SPELL)).days


@pytest.mark.slow_cases
def test_running_exporter_counts_as_a_new_one_does_even_after_a_restore(any_ledger_site):
    site = any_ledger_site
    arrive(site, "stations", points())
    exporter = Exporter(site.project)

    def counters():
        running, new = Scraped(generate_latest(exporter).decode()), scrape(site)
        assert all(running.series(name) == new.series(name) for name in (VERDICTS, DRIFTS))
        return running.nonzero(VERDICTS, "verdict"), [*running.nonzero(DRIFTS).values()]

    assert counters() == ({("ok",): 120}, [])
    arrive(site, "stations", in_mercator())
    assert counters() == ({("ok",): 120, ("out_of_domain",): 120}, [1])
    site.configure(stations={"max_loss": 0.4})  # so that it is judged again
    update(site, "stations")
    assert counters() == ({("ok",): 120, ("out_of_domain",): 120}, [1])
    with site.project.ledger.write() as records:
        records.session.execute(sa.text("DELETE FROM crs_validation_log WHERE id > 1"))
    arrive(site, "stations", points(125))
    site.configure(stations={"max_loss": 0.3})
    update(site, "stations")
    assert counters() == ({("ok",): 245}, [])


def test_counters_start_at_zero_for_every_layer_and_verdict(site):
    site.configure(stations={"source": "none.gpkg"}, sizes={"measure": "stations"})
    found = {
        (s.labels["layer"], s.labels["verdict"], s.value) for s in scrape(site).series(VERDICTS)
    }
    assert found == {(layer, verdict, 0) for layer in site.layers for verdict in Verdict}


@pytest.mark.slow_cases
def test_features_count_once_per_arrival_through_reruns_repairs_and_pruning(any_ledger_site):
    site = any_ledger_site
    site.settings["keep_versions"] = 1
    arrive(site, "stations", points(strays=2), quarantine_up_to=0.05)
    arrive(site, "stations", in_mercator())
    update(site, "stations")
    site.configure(stations={"max_loss": 0.4})
    update(site, "stations")
    site.cli("repair", "stations", "--crs", "3857")
    update(site, "stations")
    audit(site.project, "stations")
    arrive(site, "stations", points())

    scraped = scrape(site)
    assert scraped.nonzero(VERDICTS, "verdict") == {("ok",): 118 + 120, ("out_of_domain",): 2 + 120}
    assert scraped.nonzero(DRIFTS, "layer", "source", "expected_srid", "observed_srid") == {
        ("stations", "stations", "4326", "3857"): 1
    }


def test_no_counter_falls_or_jumps_when_a_layer_changes_group(site):
    arrive(site, "stations", points(), source_group="old")
    site.configure(stations={"source_group": "new"})
    assert scrape(site).value(VERDICTS, source_group="new", verdict="ok") == 0
    arrive(site, "stations", points(130))
    assert scrape(site).nonzero(VERDICTS, "source_group") == {("old",): 120, ("new",): 130}


@pytest.mark.parametrize(
    "delivery",
    [
        lambda: points(strays=2),
        lambda: points().set_geometry(points().affine_transform([0, 1, 1, 0, 0, 0])),
        lambda: points().to_crs(3857),
    ],
    ids=["stray rows", "axis swap", "honest re-export"],
)
def test_only_a_refused_change_of_crs_is_drift(site, delivery):
    arrive(site, "stations", points())
    arrive(site, "stations", delivery())
    assert scrape(site).series(DRIFTS) == scrape(site).series(DRIFT_OPEN) == []


def test_drift_counts_when_only_a_second_judgement_refuses_the_arrival(site):
    assert arrive(site, "stations", points()) == "ok"
    site.configure(stations={"crs": "EPSG:27700"})
    assert update(site, "stations") == "rejected"
    for metric in (DRIFTS, DRIFT_OPEN):
        assert scrape(site).nonzero(metric, "expected_srid") == {("27700",): 1}


def test_drift_outlasts_the_hour_and_deliveries_that_show_nothing(any_ledger_site):
    site = any_ledger_site
    arrive(site, "stations", points())
    arrive(site, "stations", in_mercator())
    arrive(site, "stations", points()[:0])
    (site.root / "incoming" / "stations.gpkg").write_text("<html>Gone</html>")
    update(site, "stations")
    let_pass(site, days=3)
    assert scrape(site).value(DRIFT_OPEN) == 1
    assert scrape(site).value("spatial_assets_coordinate_bound", edge="miny") > 6e6


def test_page_ends_when_only_the_extent_is_left_to_mend(site):
    arrive(site, "stations", points(), extent=TOWN)
    arrive(site, "stations", in_mercator())
    assert arrive(site, "stations", points(), extent=WEST_OF_TOWN) == "rejected"
    scraped = scrape(site)
    assert scraped.nonzero("spatial_assets_open_incidents", "cause") == {("outside_expected",): 1}
    assert not any(scraped.nonzero(metric) for metric in (DRIFT_OPEN, OFFENDING, SPELL, RATIO))


@pytest.mark.parametrize("strays", [in_mercator(400), points(400, strays=2)], ids=["named", "not"])
def test_stale_extent_adds_nothing_to_the_stray_rows_beside_it(site, strays):
    delivery = points(400)
    delivery.loc[:1, "geometry"] = strays.geometry[:2]
    arrive(site, "stations", delivery, extent=WEST_OF_TOWN)
    assert site.project.ledger.snapshot().validated["stations"].offending > 100
    assert scrape(site).value(OFFENDING) == 2
    assert not scrape(site).nonzero(DRIFT_OPEN)


def test_sound_delivery_makes_good_a_refusal_but_not_a_relapse(site):
    counts = []
    for edition, strays in enumerate([0, 3, 0, 4, 0]):
        arrive(site, "stations", points(strays=strays, edition=edition))
        counts.append(scrape(site).value(OFFENDING))
    assert counts == [0, 3, 0, 7, 3]


def test_new_source_has_no_clean_spell(site):
    arrive(site, "stations", in_mercator())
    assert scrape(site).value(SPELL) == 0


def test_time_spent_blocked_is_no_clean_spell(site):
    arrive(site, "stations", points(strays=1))
    let_pass(site, days=40)
    arrive(site, "stations", points())
    let_pass(site, days=5)
    arrive(site, "stations", points(strays=2))
    assert days_clean(site) == 5


@pytest.mark.slow_cases
def test_broken_clean_spell_lasts_while_the_layer_is_blocked(any_ledger_site):
    site = any_ledger_site
    arrive(site, "stations", points())
    let_pass(site, days=400)
    assert days_clean(site) == 0
    for strays in (1, 2):
        arrive(site, "stations", points(strays=strays))
        let_pass(site, days=2)
        assert days_clean(site) == 400


def test_derived_layer_has_an_out_of_domain_ratio(site):
    arrive(site, "stations", points())
    (site.root / "analysis.py").write_text(
        "def moved(stations):\n"
        "    return stations.to_crs(3857).set_crs(4326, allow_override=True)\n"
    )
    site.configure(moved={"python": "analysis:moved", "inputs": ["stations"]})
    update(site, "moved")
    assert scrape(site).nonzero(RATIO, "layer") == {("moved",): 1}
    assert scrape(site).nonzero("spatial_assets_failure_sustained", "layer") == {("moved",): 1}


def test_published_data_is_out_of_domain_only_if_an_audit_fails_on_it(site):
    arrive(site, "stations", points(strays=2), quarantine_up_to=0.05)
    site.configure(sizes={"measure": "stations"})
    update(site, "sizes")
    audit(site.project, "stations")
    assert scrape(site).nonzero(PUBLISHED_RATIO) == {}

    # As if an earlier release had let it through.
    with site.project.ledger.write() as records:
        version = records.snapshot().served["sizes"]
        in_mercator().to_parquet(artifact := site.project.store.archive / version.artifact)
        version.checksums = {version.file_name: checksum(artifact)}
    audit(site.project, "sizes")
    assert scrape(site).nonzero(PUBLISHED_RATIO, "layer") == {("sizes",): 1}


@pytest.mark.slow_cases
def test_frozen_layers_answer_to_the_group_whose_recall_froze_them(any_ledger_site):
    site = any_ledger_site
    arrive(site, "wards", town.wards(), source_group="council")
    arrive(site, "stations", points(), source_group="bikes")
    site.configure(
        by_ward={"join": {"left": "stations", "right": "wards"}}, sizes={"measure": "by_ward"}
    )
    update(site, "by_ward")
    site.cli("recall", "wards")
    site.cli("recall", "by_ward")

    scraped, by = scrape(site), ("layer", "source_group")
    assert scraped.nonzero("spatial_assets_blast_radius_layers", *by) == {("wards", "council"): 3}
    assert scraped.nonzero("spatial_assets_layer_frozen", *by) == {
        (layer, "council"): 1 for layer in ("wards", "by_ward", "sizes")
    }
    assert scraped.value("spatial_assets_join_match_ratio") == 1


def test_publishers_words_never_become_a_label(site):
    wkt = town.wards().crs.to_wkt("WKT1_ESRI").replace("British_National_Grid", "$x /a/path")
    arrive(
        site, "wards", town.wards().set_crs(wkt.replace("400000", "400500"), allow_override=True)
    )
    assert "/a/path" in site.project.ledger.snapshot().validated["wards"].declared_crs
    assert scrape(site).nonzero("spatial_assets_declared_crs_info", "declared_crs") == {
        ("custom",): 1
    }


def test_promtool_finds_no_fault_in_the_metrics(site):
    arrive(site, "wards", town.wards(), expected_every="7d")
    arrive(site, "stations", points())
    site.configure(by_ward={"join": {"left": "stations", "right": "wards"}})
    update(site, "by_ward")
    arrive(site, "stations", in_mercator())
    arrive(site, "twice", points())
    arrive(site, "twice", pd.concat([points()] * 2))
    text = site.cli("metrics", "--once")
    assert all(f"\n{name}{{" in text for name in re.findall(r"# TYPE (\w+)", text))
    done = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_manuals_follow_up_query_gives_recent_failures_with_their_range(any_ledger_site):
    site = any_ledger_site
    arrive(site, "stations", points(strays=1), source_group="bikes")
    let_pass(site, hours=7)
    arrive(site, "stations", points())
    arrive(site, "stations", in_mercator())
    let_pass(site, hours=5)

    manual = (Path(__file__).parents[2] / "docs" / "alerts.md").read_text()
    query = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1]
    if site.project.ledger.engine.dialect.name == "sqlite":
        query = re.sub(r"now\(\).*-- SQLite: ", "", query)
    with site.project.ledger.read() as records:
        (row,) = records.session.execute(sa.text(query))
    assert row[:6] == ("bikes", "stations", "out_of_domain", "EPSG:4326", 1, 120)
    assert row[6:] == pytest.approx(tuple(in_mercator().total_bounds))
