"""The ledger gets an owner id to sign with, and a record of what others have altered.

An unreadable delivery's verdict keeps the kind of its fault.
Every layer is marked for an upgrade, which its next step carries out in the store and in PostGIS.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

COUNT = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "homes",
        sa.Column("id", COUNT, primary_key=True),
        sa.Column("file", sa.Text),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("inherited", sa.JSON, nullable=False),
        sa.Column("copy_of", sa.Text),
        sa.Column("archive", sa.Text),
        sa.Column("upgraded_at", sa.DateTime(timezone=True)),
    )
    op.create_table(
        "alterations",
        sa.Column("id", COUNT, primary_key=True),
        sa.Column("layer", sa.Text, nullable=False, index=True),
        sa.Column("export", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("kept", sa.Text),
        sa.Column("found_at", sa.DateTime(timezone=True), nullable=False),
    )
    for name in ("defect", "fact"):
        op.add_column("crs_validation_log", sa.Column(name, sa.Text))
    op.add_column("progress", sa.Column("publishing", sa.JSON))
    op.add_column(
        "progress",
        sa.Column("needs_upgrade", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.execute(sa.table("progress", sa.column("needs_upgrade")).update().values(needs_upgrade=True))
