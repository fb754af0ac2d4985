"""The ledger keeps what people are yet to be told, and a publication's counts of changed rows.

Each open incident gets a notice. Incidents that are over are told to nobody.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

COUNT = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "notices",
        sa.Column("id", COUNT, primary_key=True),
        sa.Column("layer", sa.Text, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("incident_id", COUNT, sa.ForeignKey("incidents.id")),
        sa.Column("finding", sa.Text, nullable=False),
        sa.Column("began_at", MOMENT, nullable=False),
        sa.Column("ended_at", MOMENT),
        sa.Column("outcome", sa.Text),
        sa.Column("told", sa.JSON, nullable=False),
    )
    op.create_table(
        "sending_failures",
        sa.Column("address_id", sa.Text, primary_key=True),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("tries", COUNT, nullable=False),
        sa.Column("has_reached_some", sa.Boolean, nullable=False),
        sa.Column("first_at", MOMENT, nullable=False),
        sa.Column("last_at", MOMENT, nullable=False),
    )
    op.add_column("publications", sa.Column("changes", sa.JSON))
    op.add_column("publications", sa.Column("change_map", sa.Text))
    op.execute(
        "CREATE INDEX ix_crs_validation_log_stops ON crs_validation_log (arrival_id) "
        "WHERE counted AND outcome <> 'passed'"
    )
    op.create_index("ix_publications_published_at", "publications", ["published_at"])
    op.execute(
        "INSERT INTO notices (layer, topic, incident_id, finding, began_at, told) "
        "SELECT layer, 'incident', id, summary, opened_at, '{}' FROM incidents "
        "WHERE closed_at IS NULL ORDER BY id"
    )
