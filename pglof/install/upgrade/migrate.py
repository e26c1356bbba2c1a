"""Run the Alembic revisions inside the installer's transaction."""

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from pglof.install.resources import MIGRATIONS
from pglof.spec.errors import LofError


def newest_revision() -> str:
    return str(ScriptDirectory(MIGRATIONS).get_current_head())


def migrate(connection: sqlalchemy.Connection, installed: str | None) -> None:
    """Bring the tables from the revision `installed` to the newest."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        # Alembic records the revision in a table row, which a restore of the schema alone loses.
        if installed:
            command.stamp(config, installed)
        command.upgrade(config, "head")
    except CommandError as error:
        raise LofError(
            f"this client cannot upgrade the database's pglof tables: {error}",
            hint="A newer pglof probably made them. Upgrade the client.",
        ) from error
