"""Make pglof's calls from outside the database, whether or not it has PL/Python."""

from pglof.hosts.psycopg.client import Client, Message, Table

__all__ = ["Client", "Message", "Table"]
