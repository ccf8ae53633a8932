"""Runs the revisions on the connection that the caller passes, inside the caller's transaction."""

from alembic import context

from rasidnet_migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
