"""Compare ways to choose k, by how they rank known outliers: python -m bench.ranking."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import click
import numpy as np
from sklearn import datasets
from sklearn.metrics import roc_auc_score

import pglof
from bench.data import geonames
from bench.gate import MISTAKES, SEED, show
from pglof.engine.runtime.kernels import Floats, Mask

CHOICES = ("k = 10", "k = 20", "k = 50", "k = 10..50", "tuned k")


class Task(NamedTuple):
    points: Floats
    is_outlier: Mask
    options: dict[str, Any]


def rare_class(load: Callable[[], Any], label: int, scale: str | None, seed: int) -> Task:
    """One class, thinned to 5% of the number of the other rows, is the outliers."""
    bundled = load()
    usual, rare = bundled.data[bundled.target != label], bundled.data[bundled.target == label]
    rare = np.random.default_rng(seed).permutation(rare)[: len(usual) // 20]
    points = np.vstack([usual, rare])
    return Task(points, np.arange(len(points)) >= len(usual), {"scale": scale})


def planted(places: Floats, mistake: str, count: int, seed: int) -> Task:
    points = np.random.default_rng(seed).permutation(places)
    points[:count] = MISTAKES[mistake](points[:count])
    return Task(points, np.arange(len(points)) < count, {"metric": "haversine"})


def tasks() -> Iterator[tuple[str, Callable[[int], Task]]]:
    yield (
        "Breast cancer, malignant",
        partial(rare_class, datasets.load_breast_cancer, 0, "standard"),
    )
    yield "Wine, class 0", partial(rare_class, datasets.load_wine, 0, "standard")
    yield "Iris, virginica", partial(rare_class, datasets.load_iris, 2, "standard")
    yield "Digits, 8", partial(rare_class, datasets.load_digits, 8, None)
    points, countries, _ = geonames()
    for code, mistake, count in (
        ("DE", "flip the sign of latitude", 5),
        ("DE", "flip the sign of latitude", 30),
        ("DE", "flip the sign of latitude", 100),
        ("FR", "flip the sign of longitude", 30),
        ("US", "one degree north", 30),
    ):
        places = points[countries == code]
        yield f"{code}, {count} rows: {mistake}", partial(planted, places, mistake, count)


def measure(task: Task) -> list[float]:
    """The ROC AUC of each of CHOICES, then the k and the contamination that tuning picked."""
    best = next(row for row in pglof.tune(task.points, **task.options) if row.is_best)
    ranges = ((10, None), (20, None), (50, None), (10, 50), (best.k, None))
    scores = (pglof.lof(task.points, k, k_max=k_max, **task.options).lof for k, k_max in ranges)
    return [*(roc_auc_score(task.is_outlier, lof) for lof in scores), best.k, best.contamination]


@click.command(help=__doc__)
@click.option("--draws", type=click.IntRange(1), default=10, show_default=True)
def main(draws: int) -> None:
    # The smallest tasks have too few rows for the first of the default contaminations.
    warnings.filterwarnings("ignore", "contaminations below", pglof.LofWarning)
    rows = []
    for name, draw in tasks():
        drawn = [draw(SEED + number) for number in range(draws)]
        found = np.array([measure(task) for task in drawn])
        areas = (f"{area:.3f}" for area in found[:, :-2].mean(axis=0))
        k, share = np.median(found[:, -2:], axis=0)
        truth = drawn[0].is_outlier
        rows.append((name, len(truth), *areas, f"{k:g}", f"{share:.1%}", f"{truth.mean():.2%}"))
    header = ("Task", "Rows", *CHOICES, "Median tuned k", "Median tuned share", "True share")
    show(f"Mean ROC AUC of {draws} draws", header, rows)


if __name__ == "__main__":
    main()
