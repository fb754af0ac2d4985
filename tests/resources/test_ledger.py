import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from spatial_assets.pipeline.planning import ledger_plan
from spatial_assets.reports.notifying.sending import notify
from spatial_assets.resources.database import engine_for
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger.ledger import HEAD, REVISION_TABLE, migrate
from spatial_assets.resources.ledger.tables import IncidentKind, Table, now


@pytest.fixture
def ledger(any_ledger_site):
    any_ledger_site.configure(a={"source": "a.gpkg"})
    return any_ledger_site.project.ledger


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_migrations_give_exactly_the_tables_of_a_new_ledger(kind, request, tmp_path):
    url = f"sqlite:///{tmp_path}/ledger.db"
    if kind == "postgres":
        url = request.getfixturevalue("postgres").new_database()
    with engine_for(url).begin() as connection:
        migrate(connection, {}, to="head")
        options = {"version_table": REVISION_TABLE, "compare_server_default": True}
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == HEAD
        assert compare_metadata(context, Table.metadata) == []


def test_ledger_of_a_newer_release_is_refused(ledger, any_ledger_site):
    with ledger.engine.begin() as connection:
        connection.execute(sa.text(f"UPDATE {REVISION_TABLE} SET version_num = '9999'"))
    with pytest.raises(ConfigError, match="newer spatial-assets"):
        any_ledger_site.project.ledger.snapshot()


def test_failed_transaction_leaves_nothing_and_times_come_back_in_utc(ledger):
    def report(*, then):
        with ledger.write() as records:
            records.report_incident("a", IncidentKind.FAILURE, "error", "It broke.")
            then()

    with pytest.raises(ZeroDivisionError):
        report(then=lambda: 1 / 0)
    assert ledger.snapshot().incidents == []
    before = now()
    report(then=lambda: None)
    assert before <= ledger.snapshot().incidents[0].opened_at <= now()


def test_lock_admits_one_holder_for_each_layer(ledger):
    with ledger.lock("a"):
        assert (ledger.is_locked("a"), ledger.is_locked("b")) == (True, False)
    assert not ledger.is_locked("a")


def test_migration_tells_of_open_incidents_and_not_of_those_that_are_over(any_ledger_site, hook):
    site = any_ledger_site
    site.settings["notify"] = hook.address
    site.configure(roads={"source": "roads.gpkg"}, rivers={"source": "rivers.gpkg"})
    site.project.state_folder.mkdir()
    with engine_for(site.project.ledger.url).begin() as connection:
        migrate(connection, {}, to="0003")
        connection.exec_driver_sql(
            "INSERT INTO incidents (layer, kind, cause, summary, opened_at, closed_at) VALUES "
            "('roads', 'failure', 'error', 'It is missing.', '2026-05-01 03:00:00', NULL), "
            "('rivers', 'failure', 'error', 'Down.', '2026-04-01 03:00:00', '2026-04-02 03:00:00')"
        )
    notify(site.project, ledger_plan(site.project))
    assert [title for title, _ in hook.take()] == ["site: roads error"]
