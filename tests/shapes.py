"""Seeded small tables that are hard to score: ties, piles, poles, the antimeridian, bad rows."""

import numpy as np


def plane(rng, count, dimensions=2):
    kind = rng.integers(4)
    if kind == 0:
        points = rng.normal(size=(count, dimensions))
    elif kind == 1:
        points = rng.integers(0, 7, (count, dimensions)) / 10
    elif kind == 2:
        points = np.round(rng.normal(size=(count, dimensions)) * rng.choice([1, 30], (count, 1)))
    else:
        points = rng.normal(size=(count // 3 + 1, dimensions))[
            rng.integers(count // 3 + 1, size=count)
        ]
    points[rng.random(count) < 0.02] *= 1000
    return points


def globe(rng, count):
    centres = np.array([[48, 11], [89.7, 0], [-89.7, 100], [0, 179.8], [-30, 359.7], [10, -179.9]])
    near = centres[rng.choice(rng.choice(len(centres), 2), count)]
    points = np.round(near + rng.normal(size=(count, 2)) * 0.3, rng.choice([1, 1, 6]))
    wild = rng.random(count) < 0.03
    points[wild] = np.round(rng.uniform([-90, -180], [90, 180], (wild.sum(), 2)))
    return np.clip(points, [-90, -180], [90, 360])


def table(rng, count, metric, dimensions=2):
    points = globe(rng, count) if metric == "haversine" else plane(rng, count, dimensions)
    points[rng.random(count) < 0.02, 0] = rng.choice([np.nan, np.inf])
    return points


def options(rng, local=False):
    """Any options that go together. `local` leaves out those that depend on the whole table."""
    chosen = {
        "k": int(rng.integers(1, 6)),
        "metric": str(rng.choice(["haversine", "euclidean"])),
        "duplicates": str(rng.choice(["distinct", "collapse", "keep"])),
        "method": str(rng.choice(["lof", "lof", "simplified", "lof" if local else "loop"])),
    }
    if chosen["method"] == "loop" and chosen["duplicates"] == "keep":
        chosen["duplicates"] = "distinct"
    if rng.random() < 0.3:
        chosen["k_max"] = chosen["k"] + int(rng.integers(4))
    if rng.random() < 0.3:
        chosen["contamination"] = float(rng.choice([0.05, 0.1, 0.29]))
    elif chosen["method"] != "loop":
        # Not a round number, which a score on a grid could equal to within rounding.
        chosen["threshold"] = 1.5123
    if not local and chosen["metric"] == "euclidean" and rng.random() < 0.4:
        chosen["scale"] = str(rng.choice(["minmax", "standard", "robust"]))
    if "k_max" not in chosen and chosen["k"] == 5:
        chosen["k"] = None
    return chosen
