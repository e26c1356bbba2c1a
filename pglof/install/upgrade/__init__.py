"""Bring the tables and objects of an earlier install up to date."""
