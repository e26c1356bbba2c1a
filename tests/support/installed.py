"""Make a database look as if another client had installed pglof."""

from dataclasses import replace

from pglof.install.objects.scripts import scripts
from pglof.install.state import read_installation


def pretend(connection, **changes):
    """Run the scripts of an installation that differs from the real one in these fields."""
    with connection.transaction():
        connection.execute("DROP EVENT TRIGGER IF EXISTS pglof")
        for script in scripts(replace(read_installation(connection), **changes)):
            connection.execute(script)
