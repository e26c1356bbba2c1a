"""What a column of times holds, and which columns might make tracks of a table's rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pglof.engine.metrics import COSINE, SCORABLE, Metric
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.scoring.diagnosis import Listener
from pglof.engine.search.locations import find_locations
from pglof.engine.tracks.likeness import usual_step
from pglof.spec.errors import WRONG_TYPE, LofError
from pglof.spec.wording import spelled
from pglof.tabular.names import words
from pglof.tabular.reading import Reading
from pglof.tabular.tables import AnyColumn, Kind, Table, shown
from pglof.tabular.values import numbers_in

# The start of a text that is a date. Only with the year first is the order of its parts sure.
DATE = r"^\s*[12]\d{3}([-/.](0?[1-9]|1[0-2])[-/.](0?[1-9]|[12]\d|3[01])(\D|$)|\d{4}T\d)"
# Whether rows look like tracks is judged by so many of the first.
SAMPLE_FIXES = 10_000
# Seconds since 1970 stay under this until the year 5138. Larger numbers are in one of these units.
_MOST_SECONDS = 1e11
_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}

_OF_TIMES = {"t", "ts", "time", "timestamp", "datetime", "date", "at", "epoch", "utc", "seconds"}
_OF_BOOKKEEPING = {"created", "updated", "modified", "inserted", "loaded", "imported"}
_OF_THINGS = re.compile(
    "ship|vessel|mmsi|imo|icao|callsign|flight|vehicle|car|bus|truck|taxi|bike|device|tracker|imei"
    "|unit|asset|driver|user|tra(ck|j|jectory)|trip|animal|individual|tag|buoy"
)
_MOST_TIMES, _MOST_THINGS = 2, 4


def holds_numbers(table: Table[AnyColumn], column: AnyColumn) -> bool:
    """Whether the column of times holds numbers, rather than dates. Raises if it is neither."""
    if column.kind in (Kind.NUMBER, Kind.TIME):
        return column.kind is Kind.NUMBER
    fault = f"is of type {column.type}"
    if column.kind is Kind.TEXT:
        (sample,) = table.sample([column])
        texts = [text for text in sample.tolist() if text and text.strip()]
        dates = sum(bool(re.match(DATE, text)) for text in texts)
        numbers = int(np.isfinite(numbers_in(sample, False).values).sum())
        if 2 * max(dates, numbers) >= len(texts):
            return numbers > dates
        fault = f"holds texts such as {shown(texts[0])}"
    raise LofError(
        f'time_column "{column.name}" of {table.label} {fault}',
        "It must be a timestamp, a date, a number of seconds, or text such as 2024-12-31 23:59:59.",
        WRONG_TYPE,
    )


def in_seconds(numbers: Floats, name: str, listener: Listener) -> Floats:
    """Numbers of seconds as they are, unless their size shows that they count a smaller unit."""
    some = np.abs(numbers[:: 1 + len(numbers) // 1000])
    usual = np.median(some[np.isfinite(some)]) if np.isfinite(some).any() else 0
    for unit, per_second in _UNITS.items():
        if _MOST_SECONDS * per_second / 1000 <= usual < _MOST_SECONDS * per_second:
            listener.notice(f'"{name}" is read as {unit} since 1970')
            return numbers / per_second
    return numbers


def likely_times(reading: Reading[AnyColumn]) -> list[AnyColumn]:
    """None of them, unless the coordinates could be places."""
    if not 2 <= len(reading.axes) <= 3 or reading.metric is COSINE:
        return []
    times = [
        column
        for column in reading.table.columns
        if column.kind is Kind.TIME
        or (column.kind in (Kind.NUMBER, Kind.TEXT) and _OF_TIMES & set(words(column.name)[-1:]))
    ]
    times = [column for column in times if column not in reading.columns]
    times.sort(key=lambda column: bool(_OF_BOOKKEEPING & set(words(column.name))))
    return reading.table.readable(times)[:_MOST_TIMES]


def likely_things(reading: Reading[AnyColumn], others: Sequence[AnyColumn]) -> list[AnyColumn]:
    """Columns that may say which thing a fix is of, apart from the coordinates and the `others`."""
    things = [
        column
        for column in reading.table.columns
        if column not in (*reading.columns, *others)
        and column.kind in (Kind.NUMBER, Kind.TEXT, Kind.OTHER)
    ]
    things.sort(key=lambda c: (not _names_a_thing(c.name), "id" not in words(c.name)))
    return reading.table.readable(things)[:_MOST_THINGS]


def _names_a_thing(name: str) -> bool:
    return any(_OF_THINGS.fullmatch(word.removesuffix("id")) for word in words(name))


def notice_tracks(
    label: str,
    metric: Metric,
    coordinates: Floats,
    groups: Index,
    times: dict[str, Floats],
    things: dict[str, Floats],
    is_told: bool,
    listener: Listener,
) -> None:
    """Say so if these first rows look like tracks, which the check is not taking them as.

    `times` has numbers in the order of each likely column's values, and `things` numbers that are
    equal where a column's values are. If the check `is_told` the times, only a thing can be news.
    """
    points, cause = metric.embed(coordinates)
    numbered: dict[str | None, Index] = {None: groups}
    for name, values in things.items():
        found = find_locations(values.reshape(-1, 1), groups)
        # The first rows may all be of one thing, and then only its column's name can tell.
        if len(found.copies) > 1 or (_names_a_thing(name) and not is_told):
            numbered[name] = found.of_row
    fits: list[tuple[float, bool, dict[str, Any]]] = []
    for time, order in times.items():
        for thing, numbers in numbered.items():
            step = usual_step(points, numbers, order, (cause == SCORABLE) & np.isfinite(order))
            if step is not None:
                arguments = {"time_column": time, **({"partition_by": [thing]} if thing else {})}
                fits.append((step, thing is None, arguments))
    if not fits:
        return
    # A column that only cuts the tracks into pieces hardly shortens the steps.
    shortest = min(step for step, *_ in fits)
    good = [fit for fit in fits if fit[0] <= 2 * shortest]
    named = [fit for fit in good if _names_a_thing("".join(fit[2].get("partition_by", ())))]
    best = (good if is_told else named or good)[0][2]
    if not is_told:
        listener.notice(
            f"the rows of {label} look like tracks, on which density says little",
            f"To find the fixes that jump, pass {spelled(**best)}.",
        )
    elif "partition_by" in best:
        thing = spelled(partition_by=best["partition_by"])
        listener.warn(
            f"the rows of {label} are taken as one track, but look like those of {thing}",
            "Pass that, or each step may join two things, and no jump will stand out.",
        )
