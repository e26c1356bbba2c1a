"""Run the Alembic revisions inside the installer's transaction."""

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from pglof.errors import LofError
from pglof.install.resources import MIGRATIONS


def migrate(connection: sqlalchemy.Connection, revision: str = "head") -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise LofError(
            f"this client cannot upgrade the database's pglof tables: {error}",
            hint="A newer pglof probably made them. Upgrade the client.",
        ) from error
