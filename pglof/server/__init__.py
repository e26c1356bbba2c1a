"""A private PostgreSQL with PL/Python, for the demo and the tests."""

from pglof.server.postgres import Server

__all__ = ["Server"]
