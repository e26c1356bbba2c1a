# pglof's calls for dbt-postgres. docs/checks.md shows how to use them.
name: pglof
version: 0.2.0
config-version: 2
require-dbt-version: ">=1.10.5"
