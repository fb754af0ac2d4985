"""Alembic's entry point. The ledger runs it on its own connection whenever it is behind.

Alembic loads this and the revisions by their paths, where `resources` may be a package of the
host's, so they import none of ours.
"""

from alembic import context

given = context.config.attributes
context.configure(connection=given["connection"], version_table=given["version_table"])
context.run_migrations()
