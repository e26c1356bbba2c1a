"""LOF by brute force, row by row from the definitions. It shares no code with pglof."""

import itertools
import math
import statistics
from collections import defaultdict
from fractions import Fraction
from types import SimpleNamespace

import numpy as np

RADIUS = 6_371_008.8


def usable(point, metric):
    if any(x is None or not math.isfinite(x) for x in point):
        return False
    if metric == "cosine":
        return any(point)
    return metric != "haversine" or (abs(point[0]) <= 90 and -180 <= point[1] <= 360)


def canonical(point, metric):
    if metric == "cosine":
        parts = (math.frexp(x / max(map(abs, point))) for x in point)
        return tuple(math.ldexp(round(digits * 2**40), power - 40) for digits, power in parts)
    if metric != "haversine":
        return tuple(float(x) for x in point)
    latitude, longitude = point
    longitude = round(longitude - 360, 13) if longitude >= 180 else longitude
    return (latitude, 0.0 if abs(latitude) == 90 else longitude)


def distances(points, others, metric):
    a, b = np.array(points, np.longdouble)[:, None], np.array(others, np.longdouble)[None]
    if metric == "cosine":
        a, b = (each / np.sqrt((each**2).sum(axis=2, keepdims=True)) for each in (a, b))
        return (((a - b) ** 2).sum(axis=2) / 2).astype(float)
    if metric != "haversine":
        return np.sqrt(((a - b) ** 2).sum(axis=2)).astype(float)
    degree = np.arctan(np.longdouble(1)) / 45
    p, q, turn = a[..., 0] * degree, b[..., 0] * degree, (a[..., 1] - b[..., 1]) * degree
    across = np.cos(p) * np.cos(q)
    near = np.sin((p - q) / 2) ** 2 + across * np.sin(turn / 2) ** 2
    far = np.sin((p + q) / 2) ** 2 + across * np.cos(turn / 2) ** 2
    return (2 * RADIUS * np.arctan2(np.sqrt(near), np.sqrt(far))).astype(float)


def transform(fit_on, scale, components):
    """A function from points to (points in the fitted space, their sizes)."""
    rows = np.array(fit_on)
    span = np.ptp(rows, axis=0)
    quartiles = np.percentile(rows, [25, 75], axis=0)
    spread = {
        None: np.ones_like(span),
        "minmax": span,
        "standard": np.where(span > 0, rows.std(axis=0), 0),
        "robust": np.where(quartiles[1] > quartiles[0], quartiles[1] - quartiles[0], span),
    }[scale]
    spread = np.where(spread > 0, spread, 1)
    axes = np.eye(rows.shape[1])
    if components:
        axes = np.linalg.svd((rows - rows.mean(axis=0)) / spread)[2][:components].T
    return lambda x: ((np.array(x) / spread) @ axes, np.linalg.norm(np.array(x) / spread, axis=1))


def neighborhood(to_rows, location_of, size, k, duplicates):
    """k-distance and N(p), given the distance to each row (infinite for p itself)."""
    pool = [d for d in to_rows if d < math.inf]
    if duplicates != "keep":
        pool = [
            d for d in dict(zip(location_of, to_rows, strict=True)).values() if 0 < d < math.inf
        ]
    kd = sorted(pool)[k - 1]
    limit = kd + min(1e-6 * kd, 1e-14 * (size + kd))
    return kd, [o for o, d in enumerate(to_rows) if d <= limit]


def mean(values):
    values = list(values)
    return math.fsum(values) / len(values)


def density(method, kd, to_rows, members, kds):
    spread = {
        "lof": lambda: mean(max(kds[o], to_rows[o]) for o in members),
        "simplified": lambda: kd,
        "knn": lambda: kd,
        "loop": lambda: math.sqrt(mean(to_rows[o] ** 2 for o in members)),
    }[method]()
    return 1 / spread if spread else math.inf


def factor(method, own, members, lrds):
    if method == "loop":
        return max(0, (1 / own) / mean(1 / lrds[o] for o in members) - 1)
    return 1.0 if own == math.inf else mean(lrds[o] for o in members) / own


def score_group(points, new, k, k_max, metric, duplicates, method, scale, components):
    """(lof, k_distance, lrd, k, neighbours) for each point and then each new one, or None."""
    rows = sorted(set(points)) if duplicates == "collapse" else points
    everyone = rows + new
    places, sizes = np.array(everyone), [400 if metric == "cosine" else RADIUS] * len(everyone)
    if metric == "euclidean":
        places, sizes = transform(rows, scale, components)(everyone)
    table = distances(places, places[: len(rows)], metric)
    if components:
        table[table <= 1e-14 * sizes[:, None]] = 0
    location_of = (table[: len(rows)] == 0).argmax(axis=1).tolist()
    if k is None and k_max is None:
        if len(set(location_of)) < 5:
            return [None] * (len(points) + len(new))
        k = min(20, (len(set(location_of)) - 1) // 2)
    k = k or 20
    if len(rows if duplicates == "keep" else set(location_of)) <= (k_max or k):
        return [None] * (len(points) + len(new))
    if duplicates == "collapse":
        table[table == 0] = math.inf
        table[:, [o != first for o, first in enumerate(location_of)]] = math.inf
        location_of = range(len(rows))
    np.fill_diagonal(table[: len(rows)], math.inf)
    table = table.tolist()

    tried = [[] for _ in everyone]
    for each in range(k, (k_max or k) + 1):
        pairs = zip(table, sizes, strict=True)
        kds, near = zip(
            *(neighborhood(row, location_of, size, each, duplicates) for row, size in pairs),
            strict=True,
        )
        lrds = [density(method, kds[p], table[p], near[p], kds) for p in range(len(everyone))]
        lofs = [factor(method, lrds[p], near[p], lrds) for p in range(len(everyone))]
        if method == "loop":
            norm = 2 * math.sqrt(mean(e * e for e in lofs[: len(rows)])) * math.sqrt(2)
            lofs = [math.erf(e / norm) if norm else float(e > 0) for e in lofs]
        if method == "knn":
            lofs = [kd / statistics.median(kds[: len(rows)]) for kd in kds]
        for p in range(len(everyone)):
            reach = [(rows[o], table[p][o], max(table[p][o], kds[o])) for o in near[p]]
            tried[p].append((lofs[p], kds[p], lrds[p], each, reach))
    best = []
    for options in tried:
        top = max(option[0] for option in options)
        best.append(next(option for option in options if option[0] >= top * (1 - 1e-12)))
    if duplicates == "collapse":
        return [best[rows.index(point)] for point in points] + best[len(rows) :]
    return best


def flag_rule(scores, threshold, contamination, method):
    if contamination is None:
        limit = threshold if threshold is not None else 0.9 if method == "loop" else 2
        return lambda score: score > limit
    count = math.floor(Fraction(str(contamination)) * len(scores))
    last = sorted(scores, reverse=True)[count - 1] * (1 - 1e-12) if count else math.nan
    return lambda score: score >= last and score > (0 if method == "loop" else 1 + 1e-9)


def lof(
    points,
    k=None,
    metric="euclidean",
    *,
    k_max=None,
    duplicates="distinct",
    method="lof",
    threshold=None,
    contamination=None,
    partition_by=None,
    scale=None,
    components=None,
    new=None,
    new_partition=None,
):
    """Arrays lof, k_distance, lrd and is_outlier of the points, or of `new` if it is given.

    `neighbors` lists (point, distance, reach distance) for each row of each N(p).
    """
    given = [*points, *([] if new is None else new)]
    labels = [None] * len(given)
    if partition_by is not None:
        labels = [*partition_by, *([] if new is None else new_partition)]
    groups = defaultdict(list)
    for row, (point, label) in enumerate(zip(given, labels, strict=True)):
        if usable(point, metric):
            groups[label].append(row)

    values, flags = np.full((3, len(given)), math.nan), np.zeros(len(given), bool)
    neighbors = [[] for _ in given]
    for members in groups.values():
        old = [canonical(given[row], metric) for row in members if row < len(points)]
        fresh = [canonical(given[row], metric) for row in members if row >= len(points)]
        if not old:
            continue
        found = score_group(old, fresh, k, k_max, metric, duplicates, method, scale, components)
        if found[0] is not None:
            rule = flag_rule([f[0] for f in found[: len(old)]], threshold, contamination, method)
            for row, (score, kd, lrd, _, near) in zip(members, found, strict=True):
                values[:, row], flags[row], neighbors[row] = (score, kd, lrd), rule(score), near
    part = slice(0, len(points)) if new is None else slice(len(points), None)
    return SimpleNamespace(
        lof=values[0, part],
        k_distance=values[1, part],
        lrd=values[2, part],
        is_outlier=flags[part],
        neighbors=neighbors[part],
    )


def skew(numbers):
    centre = mean(numbers)
    variance = mean((x - centre) ** 2 for x in numbers)
    return abs(mean((x - centre) ** 3 for x in numbers)) / variance**1.5


def score_values(points, values, new, new_values, k, metric, duplicates, scale):
    """(score, k_distance, neighbours) for each of one group's rows, and then each new one."""
    found = score_group(points, new, k, None, metric, duplicates, "lof", scale, None)
    if found[0] is None:
        return found
    levels = [*values, *new_values]
    if min(values) > 0 and len(set(values)) > 2:
        logs = [math.log(max(value, 1e-130)) for value in levels]
        levels = logs if skew(logs[: len(values)]) < skew(values) - 1e-9 else levels
    there = defaultdict(list)
    for row, point in enumerate(points):
        there[point].append(row)

    def median_around(p, numbers):
        piles = [there[point] for point in {entry[0] for entry in found[p][4]}]
        if duplicates == "collapse":
            return statistics.median(statistics.median(numbers[o] for o in pile) for pile in piles)
        return statistics.median(numbers[o] for pile in piles for o in pile if o != p)

    residuals = [abs(level - median_around(p, levels)) for p, level in enumerate(levels)]
    overall = mean(residuals[: len(values)])
    scores = [
        r and r / mean([median_around(p, residuals), overall or r / (len(values) + 1)])
        for p, r in enumerate(residuals)
    ]
    return [(score, each[1], each[4]) for score, each in zip(scores, found, strict=True)]


def value_scores(
    points,
    values,
    k=None,
    metric="euclidean",
    *,
    duplicates="distinct",
    threshold=None,
    contamination=None,
    partition_by=None,
    scale=None,
    first_new=None,
):
    """As `lof`, under value_column. Any rows from `first_new` on are new, and are the result."""
    count = len(points) if first_new is None else first_new
    groups = defaultdict(list)
    for row, (point, value) in enumerate(zip(points, values, strict=True)):
        if usable(point, metric) and usable([value], "euclidean"):
            groups[partition_by[row] if partition_by else None].append(row)
    stages, flags = np.full((3, len(points)), math.nan), np.zeros(len(points), bool)
    neighbors = [[] for _ in points]
    for members in groups.values():
        old = sum(row < count for row in members)
        places = [canonical(points[row], metric) for row in members]
        numbers = [float(values[row]) for row in members]
        given = (places[:old], numbers[:old], places[old:], numbers[old:])
        found = score_values(*given, k, metric, duplicates, scale) if old else [None]
        if found[0] is not None:
            limit = 5 if threshold is None else threshold
            rule = flag_rule([f[0] for f in found[:old]], limit, contamination, "lof")
            for row, (score, kd, near) in zip(members, found, strict=True):
                stages[:2, row], flags[row], neighbors[row] = (score, kd), rule(score), near
    part = slice(first_new, None)
    return SimpleNamespace(
        lof=stages[0, part],
        k_distance=stages[1, part],
        lrd=stages[2, part],
        is_outlier=flags[part],
        neighbors=neighbors[part],
    )


def jumps(points, times, metric, max_speed, least_seconds, trusted=()):
    """The fixes of one short track that go, found by trying every choice of them.

    The fixes are in order of time. Gives None if no choice leaves every step slow enough.
    """
    table, count = distances(points, points, metric), len(points)
    loose = [at for at in range(count) if at not in trusted]
    for size in range(min(len(loose), count - 1) + 1):
        ways = []
        for gone in itertools.combinations(loose, size):
            kept = [at for at in range(count) if at not in gone]
            steps = list(itertools.pairwise(kept))
            if max(np.diff([-1, *kept, count])) <= 11 and all(
                table[a, b] <= max_speed * max(times[b] - times[a], least_seconds) for a, b in steps
            ):
                ways.append((math.fsum(table[step] for step in steps), [-at for at in gone]))
        if ways:
            return [-at for at in min(ways)[1]]
    return None


def assert_agree(actual, expected):
    for name in ("lof", "k_distance", "lrd"):
        found = np.array(getattr(actual, name), float)
        atol = 1e-7 if name == "lof" else 0
        np.testing.assert_allclose(found, getattr(expected, name), 1e-8, atol, err_msg=name)
    assert [bool(flag) for flag in actual.is_outlier] == expected.is_outlier.tolist()
