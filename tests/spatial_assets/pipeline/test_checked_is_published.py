"""What is published is exactly what was checked, even if a function's result has changed."""

import re
import shutil

import geopandas
import pytest

from spatial_assets.demo import town

PRICES = """
from pathlib import Path

def priced(stations):
    return stations.assign(price=int(Path(__file__).with_name("price.txt").read_text()))
"""
POSITIVE = {"positive": "price > 0"}


@pytest.fixture
def site(site):
    site.deliver("stations", town.stations(20))
    site.configure(priced={"python": "prices:priced", "inputs": ["stations"]})
    site.configure(sizes={"measure": "priced"})
    (site.root / "prices.py").write_text(PRICES)
    return site


def set_price(site, price):
    (site.root / "price.txt").write_text(str(price))


def prices(site, layer="priced"):
    return set(geopandas.read_parquet(site.root / "published" / f"{layer}.parquet")["price"])


def lose_files(site):
    (site.root / "published" / "priced.parquet").unlink()
    shutil.rmtree(site.root / ".spatial-assets" / "versions" / "priced")


def test_result_that_meets_a_new_rule_is_the_one_that_is_published(site):
    set_price(site, -5)
    site.settle()
    before = site.versions()
    set_price(site, 7)
    site.configure(priced={"rules": POSITIVE})
    site.settle()
    assert (prices(site), prices(site, "sizes")) == ({7}, {7})
    assert site.versions()["priced"] != before["priced"]


def test_same_result_keeps_its_id_and_rebuilds_nothing_below(site):
    set_price(site, 7)
    site.settle()
    before = site.versions()
    site.configure(priced={"rules": POSITIVE})
    site.settle()
    assert (site.versions(), site.stepped) == (before, {"priced"})


def test_lost_version_is_not_replaced_by_a_build_that_breaks_a_rule(site):
    set_price(site, 7)
    site.configure(priced={"rules": POSITIVE})
    site.settle()
    set_price(site, -5)
    lose_files(site)

    assert "priced: rejected (positive)" in site.settle(status=2)
    assert "priced.parquet" not in site.published()
    assert not [*site.root.glob(".spatial-assets/versions/priced/*/data.parquet")]


@pytest.mark.parametrize("price", [7, 8])
@pytest.mark.slow_cases
def test_lost_version_is_built_again_in_one_run_and_its_id_follows_its_content(site, price):
    set_price(site, 7)
    site.settle()
    before = site.versions()["priced"]
    set_price(site, price)
    lose_files(site)

    site.settle()
    assert (prices(site), prices(site, "sizes")) == ({price}, {price})
    assert (site.versions()["priced"] == before) == (price == 7)


def test_recalled_result_stays_recalled_until_the_function_gives_another(site):
    set_price(site, -5)
    site.settle()
    site.cli("recall", "priced")
    site.configure(priced={"max_loss": 0.4})
    site.settle(status=1)
    assert site.states()["priced"] == "recalled"

    set_price(site, 7)
    site.configure(priced={"max_loss": 0.3})
    site.settle()
    assert prices(site, "sizes") == {7}


def test_accept_does_not_pass_a_result_with_other_values_than_were_shown(site):
    set_price(site, -5)
    site.configure(priced={"rules": POSITIVE})
    printed = site.settle(status=1)
    set_price(site, -99)
    site.cli(*re.search(r"accept priced .*", printed)[0].split())
    printed = site.settle(status=1)
    assert "price is -99" in printed
    assert "priced.parquet" not in site.published()

    site.cli(*re.search(r"accept priced .*", printed)[0].split())
    site.settle()
    assert prices(site) == {-99}


def test_lost_version_whose_rebuild_was_rejected_is_built_again_by_the_next_run(site):
    set_price(site, 7)
    site.configure(priced={"rules": POSITIVE})
    site.settle()
    set_price(site, -5)
    lose_files(site)
    assert "still published" not in site.settle(status=2)

    set_price(site, 7)
    site.settle()
    assert prices(site) == {7}
