"""Where the SQL scripts and the Alembic revisions are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent

# Links to the top-level folders in a checkout, and copies of them in a wheel.
SQL: Path = PACKAGE / "_resources" / "sql"
MIGRATIONS: Path = PACKAGE / "_resources" / "migrations"
