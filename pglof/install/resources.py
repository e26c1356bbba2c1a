"""Where the SQL scripts and the Alembic revisions are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent

# In a checkout these are symbolic links to the top-level folders. In a wheel they are copies.
SQL: Path = PACKAGE / "_resources" / "sql"
MIGRATIONS: Path = PACKAGE / "_resources" / "migrations"
