from resources.sources.stamping import stamps_of
from sensors.observations import Observations
from spatial_assets.demo import town
from spatial_assets.lifecycle.head_start import early_verified, head_start
from spatial_assets.planning import plan_of


def begun(site):
    project = site.project
    plan = plan_of(project, project.lineage, Observations(sources=stamps_of(project.sources)))
    return head_start(project, plan, ["stations"])


def copies(site):
    return [*site.project.store.work.rglob("*.gpkg")]


def test_step_takes_the_copy_that_was_made_for_it(site):
    site.deliver("stations", town.stations())
    with begun(site):
        assert len(copies(site)) == 1
        assert site.step("stations") == "ok"
        assert not copies(site)
    assert len(site.read("stations")) == len(town.stations())


def test_delivery_that_comes_meanwhile_is_published_and_not_the_copy(site):
    site.deliver("stations", town.stations())
    with begun(site):
        site.deliver("stations", town.stations().head(100))
        assert site.step("stations") == "ok"
    assert (len(site.read("stations")), copies(site)) == (100, [])


def test_damaged_input_is_not_passed_as_verified(site):
    site.deliver("stations", town.stations())
    site.settle()
    site.configure(sizes={"measure": "stations"})
    project = site.project
    plan = plan_of(project, project.lineage, Observations())
    with head_start(project, plan, ["sizes"]):
        assert (len(early_verified("sizes")), early_verified("stations")) == (1, set())
    (archived,) = site.root.glob(".spatial-assets/versions/stations/*/data.parquet")
    archived.write_bytes(archived.read_bytes()[::-1])
    with head_start(project, plan, ["sizes"]):
        assert early_verified("sizes") == set()
