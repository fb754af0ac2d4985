"""A decision that comes late or twice never falls on something that the person did not see."""

import re
import shlex
from datetime import timedelta

import pytest

from spatial_assets import build_definitions
from spatial_assets.demo import town
from spatial_assets.pipeline.decisions import accepting, subjects
from tests.support.shapes import relabelled

STATIONS = town.stations().to_crs(4326)
OLD_DATUM = town.mislabelled(STATIONS, really=4277)


@pytest.fixture
def site(site):
    publish(site, STATIONS)
    return site


def publish(site, delivery, status=0, **settings):
    site.deliver("stations", delivery, **settings)
    return site.settle(status=status)


def printed(decision, output):
    """The words of the one such command in the output."""
    (command,) = re.findall(rf"spatial-assets -c \S+ ({decision} .*)", output)
    return shlex.split(command)


def decisions(site):
    return site.ledger_rows()["decisions"]


def launch(site, decision, **config):
    """As from the Launchpad. Returns the error, if the run fails."""
    job = build_definitions(site.config).resolve_job_def(f"{decision}_layer")
    ops = {f"record_{decision}": {"config": {"layer": "stations", **config}}}
    result = job.execute_in_process({"ops": ops}, raise_on_error=False)
    failures = result.get_step_failure_events()
    return failures[0].step_failure_data.user_failure_data.description if failures else None


@pytest.mark.parametrize("good_one_between", [False, True])
def test_late_accept_does_not_publish_a_later_delivery(site, good_one_between):
    seen = printed("accept", publish(site, STATIONS[:40], status=1))
    assert seen == ["accept", "stations", "--arrival", "2"]
    if good_one_between:
        publish(site, STATIONS[:119])
    publish(site, OLD_DATUM, status=1)

    for words in (seen, ["accept", "stations"]):
        refusal = site.cli(*words, "--why", "80 stations closed", status=2)
        assert "is rejected (displaced)" in refusal
    assert decisions(site) == 0
    site.cli(*printed("accept", refusal))
    site.settle()


def test_repeated_bare_accept_does_not_waive_another_kind_of_fault(site):
    publish(site, STATIONS[:40], status=1)
    site.cli("accept", "stations", "--why", "80 stations closed")
    site.settle()
    publish(site, OLD_DATUM[:40], status=1)
    assert "is rejected (displaced)" in site.cli("accept", "stations", status=2)
    assert decisions(site) == 1


@pytest.mark.parametrize("decision", ["accept", "recall"])
def test_one_digit_is_not_taken_for_the_start_of_a_version(site, decision):
    start = site.versions()["stations"][0]
    assert "too short for a version" in site.cli(decision, "stations", "--version", start, status=2)


def test_rejection_of_long_ago_leaves_no_doubt_once_its_incident_has_closed(site, monkeypatch):
    monkeypatch.setattr(subjects, "REMEMBERED_FOR", timedelta(0))
    publish(site, STATIONS[:40], status=1)
    publish(site, STATIONS[:41], status=1)
    site.cli("accept", "stations", status=2)
    publish(site, STATIONS[:119])
    publish(site, STATIONS[:42], status=1)
    assert "accepted arrival 5 despite completeness" in site.cli("accept", "stations")


def test_accept_that_a_colleague_has_made_already_does_not_fall_on_the_next_delivery(site):
    seen = printed("accept", publish(site, STATIONS[:40], status=1))
    accepting.accept(site.project, "stations", who="a colleague")
    assert "arrival 2 is already accepted" in site.cli(*seen)
    site.settle()
    publish(site, OLD_DATUM[:40], status=1)

    assert "arrival 2 has already passed" in site.cli(*seen)
    assert "You may mean arrival 2" in site.cli("accept", "stations", status=2)
    assert decisions(site) == 1


def test_repeated_accept_does_not_cover_what_the_same_delivery_is_rejected_for_next(site):
    seen = printed("accept", publish(site, relabelled(STATIONS, 4277), status=1, crs=4326))
    site.cli(*seen)
    second = printed("accept", site.settle(status=1))

    assert "checked again, with other findings" in site.cli(*seen, status=2)
    site.cli(*seen, "--findings", "000000", status=2)
    assert decisions(site) == 1
    assert site.status()["incidents"][0]["subject"] == {"arrival": 2, "findings": second[-1]}
    site.cli(*second)
    site.settle()


def test_late_accept_does_not_undo_a_colleagues_recall(site):
    publish(site, STATIONS[:40], status=1)
    publish(site, STATIONS[:119])
    assert launch(site, "recall", who="a colleague") is None
    refusal = site.cli("accept", "stations", status=2)
    assert "was recalled by a colleague" in refusal
    assert "undid the recall" in site.cli(*printed("accept", refusal))


def test_late_undoing_of_a_recall_does_not_accept_a_delivery(site):
    publish(site, STATIONS[:119])
    undo = printed("accept", site.cli("recall", "stations"))
    site.settle()
    publish(site, OLD_DATUM, status=1)

    assert "both a rejected delivery and a recall" in site.cli("accept", "stations", status=2)
    site.cli(*undo)
    assert "neither rejected nor recalled" in site.cli(*undo)
    site.settle(status=1)
    assert len(site.read("stations")) == 119


def test_rejected_build_is_named_by_its_id(site):
    site.configure(sizes={"measure": "stations", "rules": {"few": "station <= 120"}})
    site.settle()
    seen = printed("accept", publish(site, town.stations(121).to_crs(4326), status=1))
    latest = printed("accept", publish(site, town.stations(122).to_crs(4326), status=1))

    assert seen[:3] == latest[:3] == ["accept", "sizes", "--version"]
    site.cli(*seen, status=2)
    site.cli("accept", "sizes", status=2)
    site.cli(*latest)
    site.settle()
    assert site.versions()["sizes"] == latest[-1]


@pytest.mark.parametrize("mended_by", ["a rollback", "a new delivery"])
def test_second_recall_spares_the_version_that_mended_the_first(site, mended_by):
    site.configure(sizes={"measure": "stations"})
    publish(site, STATIONS[:119])
    bad = site.versions()["stations"]
    site.cli("recall", "stations")
    assert "already recalled" in site.cli("recall", "stations")
    site.settle() if mended_by == "a rollback" else publish(site, town.stations(125).to_crs(4326))

    refusal = site.cli("recall", "stations", status=2)
    assert "may not be the version that you mean" in launch(site, "recall")
    assert launch(site, "recall", version=bad) is None
    site.cli("recall", "stations", "--since", bad, status=2)
    site.cli("recall", "sizes", status=2)
    assert (decisions(site), set(site.states().values())) == (1, {"ok"})

    site.cli(*printed("recall", refusal))
    assert site.states()["stations"] == "recalled"


def test_late_recall_names_the_version_that_was_seen_and_spares_the_next(site):
    versions = [site.versions()["stations"]]
    for count in (119, 118, 117):
        publish(site, STATIONS[:count])
        versions.append(site.versions()["stations"])
    site.cli("recall", "stations", "--since", versions[2], "--version", versions[1], status=2)
    output = site.cli("recall", "stations", "--since", versions[1], "--version", versions[2])

    assert f"Version {versions[3]} has been published since, and is not recalled." in output
    site.settle()
    history = site.history("stations")["versions"]
    assert {each["version"] for each in history if each["recalled"]} == {*versions[1:3]}
    assert (site.versions()["stations"], site.status()["incidents"]) == (versions[3], [])


def test_late_repair_is_not_applied_to_a_later_delivery(site):
    seen = printed("repair", publish(site, OLD_DATUM, status=1))
    assert seen[-2:] == ["--arrival", "2"]
    latest = printed("repair", publish(site, OLD_DATUM[:119], status=1))

    assert "replaced by arrival 3" in site.cli(*seen, status=2)
    assert "You may mean arrival 2" in site.cli("repair", "stations", "--crs", 4277, status=2)
    assert "has no arrival 9" in launch(site, "repair", arrival=9, crs=4277)
    site.cli(*latest)
    assert "already has this repair" in site.cli(*latest)
    site.settle()
    assert decisions(site) == 1


def test_dry_runs_say_what_would_happen_and_change_nothing(site):
    site.configure(sizes={"measure": "stations"})
    good = site.versions()["stations"]
    publish(site, STATIONS[:119])
    publish(site, OLD_DATUM, status=1)
    before = site.ledger_rows(), site.status()

    assert "would accept arrival 3 despite displaced" in site.cli("accept", "stations", "--dry-run")
    recall = site.cli("recall", "stations", "--dry-run")
    assert "which freezes 1 layer below it: sizes" in recall
    assert f"The version to go back to is {good}." in recall
    assert "It will pass the gate" in site.cli("repair", "stations", "--crs", 4277, "--dry-run")
    for decision, config in {
        "accept": {"arrival": 3},
        "recall": {},
        "repair": {"crs": 4277},
    }.items():
        assert launch(site, decision, dry_run=True, **config) is None
    assert (site.ledger_rows(), site.status(), site.deprecated()) == (*before, set())


@pytest.mark.parametrize(
    ("settings", "cure", "named"),
    [
        ({"key": "station"}, {"key": "number"}, "edit `key` in layers.yaml"),
        ({"rules": {"real": "station > 0"}}, {"rules": None}, "edit `rules.real` in layers.yaml"),
        ({"rules": {"real": {"python": "own:unreal"}}}, {"rules": None}, "own:unreal failed"),
    ],
)
@pytest.mark.slow_cases
def test_no_accept_is_offered_for_a_column_that_a_rule_needs(site, settings, cure, named):
    (site.root / "own.py").write_text("def unreal(rows):\n    return rows['station'] < 0\n")
    publish(site, STATIONS, **settings)
    output = publish(site, STATIONS.rename(columns={"station": "number"}), status=1)
    assert named in output
    assert "accept stations" not in output
    assert named in site.cli("accept", "stations", status=2)

    site.configure(stations=cure)
    site.cli(*printed("accept", site.settle(status=1)))
    site.settle()
    assert "number" in site.read("stations")


@pytest.mark.parametrize("layer", ["stations", "sizes"])
@pytest.mark.slow_cases
def test_evidence_does_not_pass_off_the_last_verdict_as_the_latest(site, layer):
    (site.root / "own.py").write_text(
        "def fussy(rows):\n    assert len(rows) == 120\n    return rows[:0]\n"
    )
    site.configure(sizes={"measure": "stations"})
    site.configure(**{layer: {"rules": {"fussy": {"python": "own:fussy"}}}})
    site.settle()
    publish(site, STATIONS[:119], status=2)

    page = site.root / "page.html"
    assert "Rule fussy could not be applied" in site.cli("evidence", layer, "-o", page)
    assert "We have not been able to check it yet" in page.read_text()
    assert "passed every check" not in page.read_text()


def test_accept_tells_of_the_layers_below_and_of_a_recall_of_the_same_file(site):
    site.configure(sizes={"measure": "stations"})
    site.settle()
    site.deliver("stations", town.stations().drop(columns="docks"))
    file = site.root / "incoming" / "stations.gpkg"
    bad = file.read_bytes()
    site.settle(status=1)
    assert "may need the old columns: sizes" in site.cli("accept", "stations")
    site.settle()
    recalled = site.versions()["stations"]
    site.cli("recall", "stations")
    site.deliver("stations", town.stations(125))
    site.settle()

    file.write_bytes(bad)
    site.settle(status=1)
    said = " ".join(site.cli("accept", "stations", "--arrival", 4, "--dry-run").split())
    assert f"the same content as version {recalled}, which was recalled" in said
    assert "ends these stops" not in said
