"""On random awkward tables, with any options, a check agrees with itself and with the oracle."""

import numpy as np
import pytest

from tests import oracle, shapes
from tests.support.tables import load


def load_random(db, name, rng, metric):
    count = int(rng.choice([0, 1, 6, 40, 300]))
    points = shapes.table(rng, count, metric)
    points[rng.random(count) < rng.choice([0, 0.05, 1], p=[0.5, 0.45, 0.05])] = 0
    zones = [
        str(np.floor(x)) if rng.random() < 0.9 else rng.choice(["1.0", None]) for x, _ in points
    ]
    load(db, name, points, zones)
    db.execute(f"ALTER TABLE {name} ADD part int; UPDATE {name} SET part = id % 7 / 6")
    db.execute(f"ALTER TABLE {name} RENAME kind TO country")
    return points


def check(client, source, **arguments):
    found = list(client.call("check", source=source, **arguments))
    assert len({row["id"] for row in found}) == len(found)
    return {row["id"]: (row["problem"], row["lof"], row["repair"]) for row in found}


@pytest.mark.parametrize("client", ["in_server"], indirect=True)
@pytest.mark.parametrize("seed", [*range(12), 68, 91])
def test_no_verdict_depends_on_row_order_or_on_how_the_baseline_is_held(client, seed):
    rng = np.random.default_rng(seed)
    options = shapes.options(rng) | {"partition_by": ["part"] if seed % 2 else None}
    regions = {"regions": [None, ["country"], []][seed % 3]}
    points = load_random(client.connection, "sites", rng, options["metric"])
    load_random(client.connection, "staging", rng, options["metric"])
    client.sql("CREATE VIEW shuffled AS SELECT * FROM sites ORDER BY md5(id::text)")

    alone = check(client, "sites", **options, **regions)
    assert alone == check(client, "shuffled", **options, **regions)
    unusable = [at for at, x in enumerate(points, 1) if not oracle.usable(x, options["metric"])]
    assert unusable == sorted(at for at in alone if alone[at][0] in ("missing", "out_of_range"))

    client.call("track", source="sites", **options)
    stored = check(client, "staging", baseline="sites_lof", **regions)
    assert stored == check(client, "staging", baseline="sites", **options, **regions)
