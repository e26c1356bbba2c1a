"""Alembic's entry point. It runs inside the transaction that `pglof install` has open."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="pglof")
context.run_migrations()
