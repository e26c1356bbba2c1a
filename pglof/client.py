"""Make pglof's calls from outside the database, whether or not it has PL/Python."""

from pglof.database.tracking.every_view import View
from pglof.hosts.psycopg.client import Client, Message
from pglof.hosts.psycopg.table import Table

__all__ = ["Client", "Message", "Table", "View"]
