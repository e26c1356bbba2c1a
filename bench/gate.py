"""Count what lof_check passes and catches on GeoNames: python -m bench.gate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import click
import numpy as np

from bench.data import geonames
from pglof.engine import pipeline
from pglof.engine.analysis import checks
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring import model
from pglof.engine.scoring.baseline import predict
from pglof.engine.settings import Settings
from pglof.spec.options import Options
from pglof.spec.problems import PROBLEMS

SETTINGS = Settings.of(Options(k=20, metric="haversine"), for_check=True)
SEED = 0
NIGHTLY_SHARE = 0.005
COUNTRIES = ("US", "MX", "BR", "DE", "FR", "IN", "AU")
WORLD_SAMPLES = (10_000, 50_000)
TERRITORIES = (("DE", "AT"), ("DE", "ES"), ("US", "CA"), ("US", "BR"))
BAD_ROWS = (0, 5, 10, 20, 50, 200)

# Each of these is its own repair, and is named as a hint names it.
REPAIRABLE: dict[str, Callable[[Floats], Floats]] = {
    "swap latitude and longitude": lambda points: points[:, ::-1].copy(),
    "flip the sign of latitude": lambda points: points * (-1, 1),
    "flip the sign of longitude": lambda points: points * (1, -1),
    "flip both signs": lambda points: -points,
}
MISTAKES = REPAIRABLE | {
    "latitude a tenth of itself": lambda points: points * (0.1, 1),
    "one degree north": lambda points: np.add(points, (1, 0)),
}


@dataclass(frozen=True)
class Table:
    """Places, each with the number of its partition."""

    points: Floats
    groups: Index

    @classmethod
    def whole(cls, points: Floats) -> Table:
        return cls(points, np.zeros(len(points), np.int32))

    def rows(self, which: Ints) -> Table:
        return Table(self.points[which], self.groups[which])


@dataclass
class Tally:
    """Counts over many nights. Every mistake is planted in every one of a night's rows."""

    rows: int = 0
    failed_nights: int = 0
    failed_rows: int = 0
    caught: Counter[str] = field(default_factory=Counter)
    hints: Counter[str] = field(default_factory=Counter)

    def shares_caught(self) -> list[str]:
        return [f"{self.caught[mistake] / self.rows:.1%}" for mistake in MISTAKES]


def fitted(table: Table, group_count: int = 1) -> model.Model:
    return pipeline.fit(
        pipeline.Dataset("places", table.points, table.groups, group_count),
        SETTINGS,
        must_score=False,
    )


def gate(baseline: model.Model, new: Table) -> checks.Failures:
    """lof_check(new, baseline => ..., ignore => '{too_few_points}').

    A partition too small to score would fail clean and bad rows alike, so it catches nothing here.
    """
    scores, known = predict(baseline, new.points, new.groups)
    return checks.check(
        checks.Evidence(baseline, new.points, new.groups, scores, known), {"too_few_points"}
    )


def nights(table: Table, count: int) -> Iterator[tuple[Table, Table]]:
    """For each night, the baseline and the rows that were held out of it."""
    random = np.random.default_rng(SEED)
    size = max(1, round(NIGHTLY_SHARE * len(table.points)))
    for _ in range(count):
        order = random.permutation(len(table.points))
        yield table.rows(order[size:]), table.rows(order[:size])


def measure(table: Table, count: int) -> Tally:
    tally = Tally()
    for old, new in nights(table, count):
        baseline = fitted(old, int(table.groups.max()) + 1)
        clean = gate(baseline, new)
        tally.rows += len(new.points)
        tally.failed_nights += bool(len(clean.rows))
        tally.failed_rows += len(clean.rows)
        for mistake, plant in MISTAKES.items():
            failures = gate(baseline, Table(plant(new.points), new.groups))
            tally.caught[mistake] += len(failures.rows)
            if mistake in REPAIRABLE:
                tally.hints.update(verdict(hint, mistake) for hint in failures.hints)
    return tally


def verdict(hint: str, mistake: str) -> str:
    repairs = [part.partition(":")[0] for part in hint.split("; or ")]
    if repairs[0] not in REPAIRABLE:
        return "none"
    return "first" if repairs[0] == mistake else "later" if mistake in repairs else "wrong"


def own_problems(table: Table) -> Counter[str]:
    """lof_check(table), with no baseline."""
    own = fitted(table, int(table.groups.max()) + 1)
    found = checks.check(checks.Evidence(own, table.points, table.groups, own.row_scores()))
    return Counter(PROBLEMS[at] for at in found.problems)


def caught_despite(table: Table, bad_rows: int, count: int) -> float:
    """The share of flipped latitudes that fail, where the baseline already holds so many."""
    flip = REPAIRABLE["flip the sign of latitude"]
    caught = rows = 0
    for old, new in nights(table, count):
        old.points[:bad_rows] = flip(old.points[:bad_rows])
        caught += len(gate(fitted(old), Table(flip(new.points), new.groups)).rows)
        rows += len(new.points)
    return caught / rows


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, as the docs hold it."""
    click.echo(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row)
        click.echo(f"| {' | '.join(cells)} |")


def tables_to_measure(points: Floats, countries: np.ndarray) -> dict[str, Table]:
    tables = {code: Table.whole(points[countries == code]) for code in COUNTRIES}
    world = Table(points, np.unique(countries, return_inverse=True)[1].astype(np.int32))
    order = np.random.default_rng(SEED).permutation(len(points))
    for size in (*WORLD_SAMPLES, len(points)):
        sample = world.rows(order[:size])
        tables[f"World {size:,}"] = Table.whole(sample.points)
        tables[f"World {size:,} by country"] = sample
    return tables


def show_nights(tables: dict[str, Table], count: int) -> None:
    tallies = {name: measure(table, count) for name, table in tables.items()}
    show(
        f"Clean nights that fail, of {count}, and planted mistakes caught",
        ("Table", "Rows a night", "Failed nights", "Clean rows failed", *MISTAKES),
        (
            (name, t.rows // count, t.failed_nights, t.failed_rows, *t.shares_caught())
            for name, t in tallies.items()
        ),
    )
    verdicts = ("first", "later", "wrong", "none")
    show(
        "Where the right repair is in the hint, for the flips and swaps that were caught",
        ("Table", *verdicts),
        (
            (name, *(f"{t.hints[v] / t.hints.total():.1%}" for v in verdicts))
            for name, t in tallies.items()
        ),
    )


@click.command(help=__doc__)
@click.option("--nights", "count", type=click.IntRange(1), default=90, show_default=True)
def main(count: int) -> None:
    points, countries = geonames()
    tables = tables_to_measure(points, countries)
    show_nights(tables, count)

    problems = ("misplaced", "outlier", "null_island", "too_few_points")
    found = {name: own_problems(table) for name, table in tables.items()}
    show(
        "Clean rows that fail when a table is checked against itself",
        ("Table", "Rows", *problems),
        ((name, len(tables[name].points), *(n[p] for p in problems)) for name, n in found.items()),
    )

    loads = []
    for old, new in TERRITORIES:
        load = Table.whole(points[countries == new])
        failed = gate(fitted(tables[old]), load).problems
        misplaced = np.count_nonzero(failed == PROBLEMS.index("misplaced"))
        size = len(load.points)
        loads.append((old, new, size, f"{len(failed) / size:.1%}", f"{misplaced / size:.1%}"))
    show("A first, clean load", ("Baseline", "Load", "Rows", "Failed", "As misplaced"), loads)

    show(
        "Flipped latitudes caught, by the number already in the baseline",
        ("Table", *map(str, BAD_ROWS)),
        (
            (code, *(f"{caught_despite(tables[code], bad, count):.1%}" for bad in BAD_ROWS))
            for code in ("US", "DE")
        ),
    )


if __name__ == "__main__":
    main()
