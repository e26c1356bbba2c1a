"""Load small tables, and compare what pglof stores and returns with the oracle."""

import math
from types import SimpleNamespace

import numpy as np

from tests import oracle

SCORES = ("lof", "k_distance", "lrd", "is_outlier")


def load(connection, name, points, labels=None, first_id=1):
    """A table (id, lat, lon, kind) with a row for each point. NaN becomes NULL."""
    connection.execute(
        f"CREATE TABLE {name} (id int PRIMARY KEY, lat float8, lon float8, kind text)"
    )
    with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
        for row, point in enumerate(np.asarray(points, float).tolist()):
            values = [None if math.isnan(x) else x for x in point]
            copy.write_row([first_id + row, *values, labels[row] if labels else None])


def by_id(table):
    """The columns of a call's result, as arrays in the order of `id`."""
    rows = sorted(table, key=lambda row: row["id"])
    return SimpleNamespace(**{name: [row[name] for row in rows] for name in table.columns})


def expected_edges(ids, points, labels, expected, options):
    """lof_neighbors' rows by the oracle: {(id, neighbor_id): (distance, reach, copies)}."""
    lowest = {}
    for key, point, label in zip(ids, points, labels, strict=True):
        if oracle.usable(point, options["metric"]):
            lowest.setdefault((label, oracle.canonical(point, options["metric"])), key)
    edges = {}
    for key, label, neighbors in zip(ids, labels, expected.neighbors, strict=True):
        for point, distance, reach in neighbors:
            pair = (key, lowest[label, point])
            edges[pair] = (distance, reach, edges.get(pair, (0, 0, 0))[2] + 1)
    return edges


def assert_edges(rows, edges):
    """`rows` are (id, neighbor_id, distance, reach_distance, copies)."""
    assert sorted(row[:2] for row in rows) == sorted(edges)
    np.testing.assert_allclose([row[2:] for row in rows], [edges[row[:2]] for row in rows], 1e-8)


def assert_stored_right(connection, view, table, options):
    """Every stage of a tracked view of a `load`ed table equals the oracle's."""
    source = connection.execute(f"SELECT id, lat, lon, kind FROM {table} ORDER BY id").fetchall()
    ids, points = [row[0] for row in source], [row[1:3] for row in source]
    labels = [row[3] if options.get("partition_by") else None for row in source]
    expected = oracle.lof(points, **{**options, "partition_by": labels})
    rows = connection.execute(f"SELECT id, lat, lon, {', '.join(SCORES)} FROM {view} ORDER BY id")
    rows = rows.fetchall()
    assert [row[:3] for row in rows] == [row[:3] for row in source]
    stored = {name: [row[3 + at] for row in rows] for at, name in enumerate(SCORES)}
    oracle.assert_agree(SimpleNamespace(**stored), expected)
    assert_edges(
        connection.execute(
            f"SELECT id, neighbor_id, distance, reach_distance, copies FROM {view}_neighbors"
        ).fetchall(),
        expected_edges(ids, points, labels, expected, options),
    )
    flagged = connection.execute(f"SELECT id FROM {view}_outliers ORDER BY id").fetchall()
    assert [row[0] for row in flagged] == np.array(ids)[expected.is_outlier].tolist()
    assert connection.execute(
        "SELECT rows, outliers, pending_changes, is_fresh FROM lof_status WHERE view::text = %s",
        [view],
    ).fetchall() == [(len(ids), len(flagged), 0, True)]
    return {row[0]: row[3:] for row in rows}


def assert_equals_fresh(client, view):
    """A tracked view, keyed by `id`, holds lof_scores' values to the last bit."""
    fresh = {
        row["key"]: tuple(row[name] for name in SCORES)
        for row in client.call("scores", source=view)
    }
    stored = client.connection.execute(
        f"SELECT id::text, {', '.join(SCORES)} FROM {view}"
    ).fetchall()
    assert len(stored) == len(fresh)
    assert {row[0]: row[1:] for row in stored} == fresh
    status = next(row for row in client.status() if row["view"] == view)
    outliers = sum(bool(row[-1]) for row in stored)
    assert (status["rows"], status["outliers"], status["is_fresh"]) == (len(fresh), outliers, True)
