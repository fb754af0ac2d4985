"""A check needs nothing but its own class to get all that the gate does."""

from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest

from spatial_assets.checks.core.check import Assessment, Check, Finding
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.registry import standard_checks
from spatial_assets.demo import town
from spatial_assets.gate.offenders import collect_offenders
from spatial_assets.gate.request import GateRequest
from spatial_assets.gate.validation import validate
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.reading import open_features


class FewDocks(Check):
    name, description, by_row = "few_docks", "No station has over 28 docks.", True

    def __init__(self):
        self.masks = []

    def see(self, batch):
        self.masks.append(batch.attributes["docks"].to_numpy() > 28)

    def assess(self, scan, criteria):
        rows = np.concatenate(self.masks)
        return Assessment(
            "Fine.", [Finding("too many docks", "Too many.", rows)] * bool(rows.any())
        )


@pytest.fixture
def judge(tmp_path):
    def judge(layer, **criteria):
        opener = partial(open_features, town.deliver(layer, tmp_path / "a.gpkg"), ReadOptions())
        checks = [*standard_checks(), FewDocks()]
        return validate(GateRequest(opener, checks, Criteria(**criteria), tmp_path / "version"))

    return judge


def test_failure_is_named_with_its_rows_and_reason(judge):
    report = collect_offenders(judge(town.stations(40)))
    assert (report.reason, report.message) == ("few_docks", "Too many.")
    assert [(row["row"], row["reason"]) for row in report.samples] == [
        ("20", "too many docks"),
        ("40", "too many docks"),
    ]


def test_its_rows_can_be_set_aside(judge):
    validation = judge(town.stations(40), quarantine_up_to=0.05)
    assert validation.report.passed
    assert max(pq.read_table(validation.folder / "data.parquet")["docks"].to_pylist()) == 28


def test_waiver_covers_the_rows_that_were_shown_and_no_others(judge):
    waivers = frozenset(judge(town.stations(40)).report.findings)
    assert judge(town.stations(41), waivers=waivers).report.waived == [*waivers]
    assert not judge(town.stations(60), waivers=waivers).report.passed
