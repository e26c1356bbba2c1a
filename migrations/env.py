"""Alembic's entry point: `pglof install` lends it a connection in mid-transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="pglof")
context.run_migrations()
