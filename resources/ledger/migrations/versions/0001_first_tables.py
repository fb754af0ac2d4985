"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

COUNT = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "arrivals",
        sa.Column("id", COUNT, nullable=False),
        sa.Column("layer", sa.Text(), nullable=False),
        sa.Column("number", COUNT, nullable=False),
        sa.Column("source_hash", sa.Text(), nullable=False),
        sa.Column("file_name", sa.Text(), nullable=False),
        sa.Column("arrived_at", MOMENT, nullable=False),
        sa.Column("seen_at", MOMENT, nullable=False),
        sa.Column("pruned", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_arrivals_layer", "arrivals", ["layer"])
    op.create_table(
        "decisions",
        sa.Column("id", COUNT, nullable=False),
        sa.Column("layer", sa.Text(), nullable=False),
        sa.Column("ruling", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.Column("rows", sa.LargeBinary()),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("why", sa.Text(), nullable=False),
        sa.Column("decided_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_decisions_layer", "decisions", ["layer"])
    op.create_table(
        "incidents",
        sa.Column("id", COUNT, nullable=False),
        sa.Column("layer", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("opened_at", MOMENT, nullable=False),
        sa.Column("closed_at", MOMENT),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_incidents_closed_at", "incidents", ["closed_at"])
    op.create_index("ix_incidents_layer", "incidents", ["layer"])
    op.create_table(
        "progress",
        sa.Column("layer", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("terms", sa.Text()),
        sa.Column("served", sa.JSON(), nullable=False),
        sa.Column("staging", sa.JSON(), nullable=False),
        sa.Column("attempts", COUNT, nullable=False),
        sa.PrimaryKeyConstraint("layer"),
    )
    op.create_table(
        "publications",
        sa.Column("id", COUNT, nullable=False),
        sa.Column("layer", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("rollback", sa.Boolean(), nullable=False),
        sa.Column("published_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_publications_layer", "publications", ["layer"])
    op.create_table(
        "crs_validation_log",
        sa.Column("id", COUNT, nullable=False),
        sa.Column("layer", sa.Text(), nullable=False),
        sa.Column("source_group", sa.Text(), nullable=False),
        sa.Column("arrival_id", COUNT),
        sa.Column("audit", sa.Boolean(), nullable=False),
        sa.Column("terms", sa.Text(), nullable=False),
        sa.Column("baseline", sa.Text()),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("version", sa.Text()),
        sa.Column("cause", sa.Text()),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text()),
        sa.Column("counted", sa.Boolean(), nullable=False),
        sa.Column("declared_crs", sa.Text()),
        sa.Column("features", COUNT, nullable=False),
        sa.Column("offending", COUNT, nullable=False),
        sa.Column("out_of_domain", COUNT, nullable=False),
        sa.Column("outside_expected", COUNT, nullable=False),
        sa.Column("invalid", COUNT, nullable=False),
        sa.Column("sustained", sa.Boolean(), nullable=False),
        sa.Column("expected_srid", sa.Text()),
        sa.Column("observed_srid", sa.Text()),
        sa.Column("match_rate", sa.Double()),
        sa.Column("bounds_minx", sa.Double()),
        sa.Column("bounds_miny", sa.Double()),
        sa.Column("bounds_maxx", sa.Double()),
        sa.Column("bounds_maxy", sa.Double()),
        sa.Column("quarantine", sa.Text()),
        sa.Column("report", sa.JSON()),
        sa.Column("offending_rows", sa.LargeBinary()),
        sa.Column("checked_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(
            ["arrival_id"],
            ["arrivals.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_crs_validation_log_checked_at", "crs_validation_log", ["checked_at"])
    op.create_index("ix_crs_validation_log_layer", "crs_validation_log", ["layer"])
    op.create_table(
        "incident_events",
        sa.Column("id", COUNT, nullable=False),
        sa.Column("incident_id", COUNT, nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("what", sa.Text(), nullable=False),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(
            ["incident_id"],
            ["incidents.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_incident_events_incident_id", "incident_events", ["incident_id"])
    op.create_table(
        "versions",
        sa.Column("layer", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("reading", sa.Text(), nullable=False),
        sa.Column("artifact", sa.Text(), nullable=False),
        sa.Column("arrival_id", COUNT),
        sa.Column("source_hash", sa.Text()),
        sa.Column("source_crs", sa.Text()),
        sa.Column("inputs", sa.JSON(), nullable=False),
        sa.Column("ancestors", sa.JSON(), nullable=False),
        sa.Column("features", COUNT, nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("recipe", sa.JSON(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("pruned", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["arrival_id"],
            ["arrivals.id"],
        ),
        sa.PrimaryKeyConstraint("layer", "version"),
    )
