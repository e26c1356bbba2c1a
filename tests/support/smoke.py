"""The smallest proof that a database can score."""

import psycopg

TABLE = """
CREATE TABLE smoke AS
SELECT id, CASE id WHEN 7 THEN 1000 ELSE id END::float8 AS x, 0::float8 AS y
FROM generate_series(1, 30) AS id;
ALTER TABLE smoke ADD PRIMARY KEY (id)
"""
OUTLIER = 7


def top_outlier(dsn, schema="public"):
    """Score the table `smoke` on a new connection, making it first if need be."""
    with psycopg.connect(dsn) as connection:
        if value(connection, "SELECT to_regclass('smoke')") is None:
            connection.execute(TABLE)
        return value(connection, f"SELECT id FROM {schema}.lof_scores('smoke', 3) LIMIT 1")


def value(connection, query, parameters=None):
    return connection.execute(query, parameters).fetchone()[0]
