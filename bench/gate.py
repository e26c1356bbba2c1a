"""Count what lof_check passes and catches on GeoNames: python -m bench.gate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import click
import numpy as np

from bench.data import geonames
from pglof.engine.checking import judge, rules
from pglof.engine.checking.atlas import Sites
from pglof.engine.checking.claims import Vocabulary
from pglof.engine.checking.evidence import RegionColumns, TrustedRows
from pglof.engine.checking.failures import Failures
from pglof.engine.pipeline import Dataset
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.scoring.model import Model
from pglof.engine.settings import Settings
from pglof.engine.texts.column import Texts
from pglof.spec.options import Options
from pglof.spec.problems import PROBLEMS

SETTINGS = Settings.of(Options(metric="haversine"), for_check=True)
SEED = 0
NIGHTLY_SHARE = 0.005
COUNTRIES = ("US", "MX", "BR", "DE", "FR", "IN", "AU")
WORLD_SAMPLES = (10_000, 50_000)
TERRITORIES = (("DE", "AT"), ("DE", "ES"), ("US", "CA"), ("US", "BR"))
BAD_ROWS = (0, 20, 200, 1000)
GROUP_SIZES = (21, 100, 1000)
NAMESAKES = 200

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
    """Places, each with the number of its partition, and perhaps its region's name."""

    points: Floats
    groups: Index
    regions: np.ndarray | None = None

    @classmethod
    def whole(cls, points: Floats, regions: np.ndarray | None = None) -> Table:
        return cls(points, np.zeros(len(points), np.int32), regions)

    def rows(self, which: Ints) -> Table:
        regions = None if self.regions is None else self.regions[which]
        return Table(self.points[which], self.groups[which], regions)

    def at(self, points: Floats) -> Table:
        return Table(points, self.groups, self.regions)

    @property
    def dataset(self) -> Dataset:
        return Dataset("places", self.points, self.groups, 1 + int(self.groups.max()))

    def claims(self, columns: RegionColumns) -> list[Ints]:
        if self.regions is None:
            return []
        return [columns.vocabularies[0].claims(Texts.of(self.regions.tolist()))]

    def columns(self) -> RegionColumns:
        """As if the table had a column with a usual name, which the data must bear out."""
        if self.regions is None:
            return RegionColumns([], True, [])
        return RegionColumns(["region"], False, [Vocabulary()])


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


def fitted(table: Table, group_count: int = 1) -> Model:
    return judge.fit_for_check(table.dataset._replace(group_count=group_count), SETTINGS)


def gate(model: Model, old: Table, new: Table) -> Failures:
    """lof_check(new, baseline => old, ignore => '{too_few_points}').

    A partition too small to score would fail clean and bad rows alike, so it catches nothing here.
    """
    columns = new.columns()
    trusted = TrustedRows(Sites.of(SETTINGS.metric, old.points, old.groups, old.claims(columns)))
    evidence = judge.against_baseline(model, trusted, new.dataset, new.claims(columns), columns)
    return rules.check(evidence, {"too_few_points"})


def self_check(table: Table) -> Failures:
    """lof_check(table), with no baseline."""
    model, rows, columns = fitted(table, table.dataset.group_count), table.dataset, table.columns()
    return rules.check(judge.against_themselves(model, rows, table.claims(columns), columns))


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
        clean = gate(baseline, old, new)
        tally.rows += len(new.points)
        tally.failed_nights += bool(len(clean.rows))
        tally.failed_rows += len(clean.rows)
        for mistake, plant in MISTAKES.items():
            failures = gate(baseline, old, new.at(plant(new.points)))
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
    return Counter(PROBLEMS[at] for at in self_check(table).problems)


def planted(table: Table, rows: Ints, points: Floats) -> tuple[float, float, int]:
    """Move some rows, and check the table against itself.

    Gives the shares of them that fail and that get their old place as a repair, and how many good
    rows fail that passed before.
    """
    moved = table.points.copy()
    moved[rows] = points
    failures = self_check(table.at(moved))
    is_moved = np.isin(failures.rows, rows)
    is_mended = (failures.repairs == table.points[failures.rows]).all(axis=1)
    blamed = np.setdiff1d(failures.rows[~is_moved], self_check(table).rows)
    return is_moved.sum() / len(rows), is_mended.sum() / len(rows), len(blamed)


def namesakes(table: Table) -> tuple[float, float, int]:
    """Each of some rows is moved to a few kilometres from a place in any other region."""
    assert table.regions is not None
    random = np.random.default_rng(SEED)
    rows, hosts = random.permutation(len(table.points))[: 20 * NAMESAKES].reshape(2, -1)
    pairs = np.flatnonzero(table.regions[rows] != table.regions[hosts])[:NAMESAKES]
    near = table.points[hosts[pairs]] + random.normal(size=(len(pairs), 2)) * 0.02
    return planted(table, rows[pairs], near)


def bad_group(table: Table, mistake: str, size: int) -> tuple[float, float, int]:
    """So many rows, drawn from all over the table, have the one mistake."""
    rows = np.random.default_rng(SEED).permutation(len(table.points))[:size]
    return planted(table, rows, MISTAKES[mistake](table.points[rows]))


def caught_despite(table: Table, bad_rows: int, count: int) -> float:
    """The share of flipped latitudes that fail, where the baseline already holds so many."""
    flip = REPAIRABLE["flip the sign of latitude"]
    caught = rows = 0
    for old, new in nights(table, count):
        old.points[:bad_rows] = flip(old.points[:bad_rows])
        caught += len(gate(fitted(old), old, new.at(flip(new.points))).rows)
        rows += len(new.points)
    return caught / rows


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, as the docs hold it."""
    click.echo(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row)
        click.echo(f"| {' | '.join(cells)} |")


def tables_to_measure() -> dict[str, Table]:
    points, countries, _ = geonames()
    tables = {code: Table.whole(points[countries == code]) for code in COUNTRIES}
    world = Table.whole(points, countries)
    order = np.random.default_rng(SEED).permutation(len(points))
    for size in (*WORLD_SAMPLES, len(points)):
        sample = world.rows(order[:size])
        assert sample.regions is not None
        tables[f"World {size:,}"] = Table.whole(sample.points)
        tables[f"World {size:,} with country"] = sample
        groups = np.unique(sample.regions, return_inverse=True)[1].astype(np.int32)
        tables[f"World {size:,} by country"] = Table(sample.points, groups)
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
            (name, *(f"{t.hints[v] / max(t.hints.total(), 1):.1%}" for v in verdicts))
            for name, t in tallies.items()
        ),
    )


def show_own_problems(tables: dict[str, Table]) -> None:
    problems = ("misplaced", "wrong_region", "outlier", "null_island", "too_few_points")
    found = {name: own_problems(table) for name, table in tables.items()}
    show(
        "Clean rows that fail when a table is checked against itself",
        ("Table", "Rows", *problems),
        ((name, len(tables[name].points), *(n[p] for p in problems)) for name, n in found.items()),
    )


def show_planted(tables: dict[str, Table]) -> None:
    points, countries, states = geonames()
    with_states = {
        f"{code} with state": Table.whole(points[countries == code], states[countries == code])
        for code in COUNTRIES
    }
    worlds = {name: table for name, table in tables.items() if table.regions is not None}
    found = {name: namesakes(table) for name, table in (with_states | worlds).items()}
    show(
        f"{NAMESAKES} namesakes, with no baseline",
        ("Table", "Caught", "Good rows blamed"),
        ((name, f"{caught:.1%}", blamed) for name, (caught, _, blamed) in found.items()),
    )
    names = [*COUNTRIES, *list(worlds)[-1:]]
    rows = []
    for name, size in product(names, GROUP_SIZES):
        each = [bad_group(tables[name], mistake, size) for mistake in REPAIRABLE]
        shares = (f"{caught:.0%} ({mended:.0%})" for caught, mended, _ in each)
        rows.append((name, size, *shares, sum(blamed for *_, blamed in each)))
    header = ("Table", "Rows", *REPAIRABLE, "Good rows blamed")
    show("Groups with one mistake, with no baseline: caught (and rightly repaired)", header, rows)


def show_loads(tables: dict[str, Table], count: int) -> None:
    points, countries, _ = geonames()
    loads = []
    for old, new in TERRITORIES:
        load = Table.whole(points[countries == new])
        failed = gate(fitted(tables[old]), tables[old], load).problems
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


@click.command(help=__doc__)
@click.option("--nights", "count", type=click.IntRange(1), default=90, show_default=True)
def main(count: int) -> None:
    tables = tables_to_measure()
    show_nights(tables, count)
    show_own_problems(tables)
    show_planted(tables)
    show_loads(tables, count)


if __name__ == "__main__":
    main()
