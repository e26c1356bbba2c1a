"""pglof inside PostgreSQL: the entry point of sql/, and a Connection over plpy."""

from pglof.hosts.plpython.entry import call

__all__ = ["call"]
