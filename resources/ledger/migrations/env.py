"""Alembic's entry point. The ledger runs it on its own connection whenever it is behind."""

from alembic import context

from resources.ledger.ledger import REVISION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=REVISION_TABLE)
context.run_migrations()
