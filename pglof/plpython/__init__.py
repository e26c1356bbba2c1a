"""pglof inside PostgreSQL: the entry point of sql/, and a Connection over plpy."""

from pglof.plpython.entry import call

__all__ = ["call"]
