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
        "metric": str(rng.choice(["haversine", "euclidean", "cosine"], p=[0.42, 0.42, 0.16])),
        "duplicates": str(rng.choice(["distinct", "collapse", "keep"])),
        "method": str(
            rng.choice(["lof", "lof", "simplified", *([] if local else ["loop", "knn"])])
        ),
    }
    if chosen["method"] in ("loop", "knn") and chosen["duplicates"] == "keep":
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


def values(rng, count):
    """Prices, readings about zero, counts that tie, or a constant; and a few that are missing."""
    drawn = [
        np.exp(rng.normal(size=count)) * 1000,
        rng.normal(size=count) * rng.choice([1, 1e6]),
        rng.poisson(2, count).astype(float),
        np.where(rng.random(count) < 0.03, 9.0, 4.0),
    ][rng.integers(4)]
    drawn[rng.random(count) < 0.03] = rng.choice([np.nan, np.inf])
    return drawn


def value_options(rng):
    chosen = options(rng)
    chosen["k"] = chosen["k"] and chosen["k"] * int(rng.choice([1, 1, 4]))
    if "contamination" not in chosen:
        chosen["threshold"] = rng.choice([None, 2.5123])
    return {name: value for name, value in chosen.items() if name not in ("method", "k_max")}


def voyages(rng, things, fixes, start=(52, 4)):
    """Columns thing, seconds, lat and lon, in order of time. Things wander, rest and fall silent.

    They go at up to 10 m/s, and report about once a minute.
    """
    gaps = rng.choice([0, 30, 60, 90, 20_000], (things, fixes), p=[0.03, 0.2, 0.6, 0.165, 0.005])
    heading = np.cumsum(rng.normal(size=gaps.shape) * 0.2, axis=1) + rng.random((things, 1)) * 7
    is_moving = (rng.random((things, fixes // 25 + 1)) < 0.7).repeat(25, axis=1)[:, :fixes]
    degrees = np.minimum(gaps, 90) * rng.uniform(7, 10, gaps.shape) * is_moving / 111_195
    lat = np.cumsum(degrees * np.sin(heading), axis=1) + start[0] + rng.normal(size=(things, 1)) / 9
    lon = np.cumsum(degrees * np.cos(heading) / np.cos(np.radians(lat)), axis=1) + start[1]
    jitter = rng.normal(size=(2, things, fixes)) * 2e-5
    seconds = np.cumsum(gaps, axis=1) + 1.7e9
    places = (lat + jitter[0], (lon + jitter[1] + 180) % 360 - 180)
    return np.arange(things).repeat(fixes), seconds.ravel(), *(each.ravel() for each in places)
