"""Random writes and refreshes, with tiles so small that splits and borders are hit."""

import numpy as np
import pytest

from pglof.spec.errors import LofError
from tests import oracle, shapes
from tests.support.tables import SCORES, assert_stored_right, by_id, load

KINDS = ["a", "a", "a", "b", "b", None, "rare"]


class Writer:
    def __init__(self, connection, rng, metric):
        self.connection, self.rng = connection, rng
        self.pool, self.next_id = shapes.table(rng, 300, metric), 1000

    def rows(self, count, pile=False):
        points = self.pool[self.rng.integers(len(self.pool), size=1 if pile else count)]
        self.next_id += count
        ids = range(self.next_id - count, self.next_id)
        kind = KINDS[self.rng.integers(len(KINDS))]
        pairs = zip(ids, np.broadcast_to(points, (count, 2)).tolist(), strict=True)
        return [(key, *(None if x != x else x for x in point), kind) for key, point in pairs]

    def some(self, most):
        ids = [row[0] for row in self.connection.execute("SELECT id FROM sites ORDER BY id")]
        return self.rng.permutation(ids)[: self.rng.integers(1, most + 1)].astype(int).tolist()

    def insert(self, pile=False):
        with self.connection.cursor().copy("COPY sites FROM STDIN") as copy:
            for row in self.rows(int(self.rng.integers(1, 12)), pile):
                copy.write_row(row)

    def pile(self):
        self.insert(pile=True)

    def delete(self):
        self.connection.execute("DELETE FROM sites WHERE id = ANY (%s)", [self.some(12)])

    def dissolve(self):
        self.connection.execute(
            "DELETE FROM sites WHERE (lat, lon) = "
            "(SELECT lat, lon FROM sites GROUP BY 1, 2 ORDER BY count(*) DESC, 1, 2 LIMIT 1)"
        )

    def move(self):
        self.connection.execute(
            "UPDATE sites SET lat = %s, lon = %s, kind = %s WHERE id = ANY (%s)",
            [*self.rows(1)[0][1:], self.some(3)],
        )

    def rekey(self):
        self.connection.execute("UPDATE sites SET id = -id WHERE id = ANY (%s)", [self.some(4)])

    def merge(self):
        row = self.rows(1)[0]
        self.connection.execute(
            "MERGE INTO sites USING unnest(%s::int[]) AS new(id) ON sites.id = new.id "
            "WHEN MATCHED AND new.id %% 2 = 0 THEN DELETE "
            "WHEN MATCHED THEN UPDATE SET lat = %s, lon = %s "
            "WHEN NOT MATCHED THEN INSERT VALUES (new.id, %s, %s, %s)",
            [[*self.some(4), row[0]], *row[1:3], *row[1:]],
        )

    def act(self):
        if self.rng.random() < 0.015:
            self.connection.execute("TRUNCATE sites")
        else:
            acts = ["insert", "insert", "pile", "delete", "dissolve", "move", "rekey", "merge"]
            getattr(self, self.rng.choice(acts))()


def assert_as_computed(client, stored, metric):
    """lof_scores gives the very same bits, or refuses because most latitudes are impossible."""
    try:
        fresh = client.call("scores", source="sites_lof")
    except LofError as error:
        share = "SELECT avg((abs(lat) > 90)::int) FROM sites WHERE lat <> 'NaN'"
        assert metric == "haversine" and client.sql(share).fetchone()[0] > 0.5, error
    else:
        assert stored == {row["id"]: tuple(row[name] for name in SCORES) for row in fresh}


def run(client, seed, steps):
    rng = np.random.default_rng(seed)
    options = shapes.options(rng, local=seed % 5 > 0)
    if rng.random() < 0.4:
        options["partition_by"] = ["kind"]
    writer = Writer(client.connection, rng, options["metric"])
    count = int(rng.choice([0, 4, 70]))
    load(client.connection, "sites", writer.pool[:count], [KINDS[i % 6] for i in range(count)])
    client.call("track", source="sites", build=False, **options)
    client.sql("UPDATE pglof.owned SET tile_size = %s", [int(rng.choice([2, 4, 16]))])
    builds = set()
    for _ in range(steps):
        client.call("refresh")
        assert not [m for m in client.messages if "not refreshed" in m.text]
        stored = assert_stored_right(client.connection, "sites_lof", "sites", options)
        builds |= set(client.sql("SELECT generation FROM pglof.owned"))
        if any(scores[0] is not None for scores in stored.values()):
            assert_as_computed(client, stored, options["metric"])
        for _ in range(rng.integers(1, 4)):
            writer.act()
    if options["method"] not in ("loop", "knn") and "scale" not in options:
        assert len(builds) <= 1 + steps // 3, "most refreshes should follow the log"

    client.call("refresh", source="sites")
    new, kinds = writer.pool[-30:], [[*KINDS, "unknown"][i % 8] for i in range(30)]
    load(client.connection, "staging", new, kinds)
    source = client.sql("SELECT lat, lon, kind FROM sites").fetchall()
    labels = [row[2] for row in source] if "partition_by" in options else None
    oracle.assert_agree(
        by_id(client.call("predict_all", source="sites_lof", candidates="staging")),
        oracle.lof(
            [row[:2] for row in source],
            **{**options, "partition_by": labels},
            new=new,
            new_partition=kinds,
        ),
    )


@pytest.mark.parametrize("seed", range(20))
def test_every_refresh_leaves_what_a_fresh_computation_gives(client, seed):
    run(client, seed + (0 if client.in_server else 100), steps=12)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(1000, 1100))
def test_long_histories(client, seed):
    run(client, seed + (0 if client.in_server else 100), steps=30)
