"""The data-quality check on a DataFrame, with no database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pglof.engine.checking import judge, rules
from pglof.engine.checking.atlas import Sites
from pglof.engine.checking.evidence import Evidence, RegionColumns, TrustedRows
from pglof.engine.checking.failures import Failures
from pglof.engine.checking.track_rules import Fixes, TrackCheck
from pglof.engine.runtime.kernels import Index, Ints, Mask
from pglof.engine.scoring.diagnosis import Listener, notice_misread
from pglof.engine.search.locations import digests
from pglof.engine.settings import Settings
from pglof.inputs.frames import Frame, as_frame
from pglof.inputs.given import Given, read, read_new
from pglof.inputs.messages import telling
from pglof.inputs.points import column_names_of
from pglof.spec.calls import Check
from pglof.spec.errors import LofError
from pglof.spec.options import Options
from pglof.spec.problems import PROBLEMS
from pglof.tabular import times
from pglof.tabular.regions import region_columns
from pglof.tabular.tables import shared_columns

if TYPE_CHECKING:
    import pandas as pd


def check(
    frame: Any,
    k: int | None = None,
    *,
    partition_by: Any = None,
    baseline: Any = None,
    ignore: Sequence[str] | None = None,
    regions: Sequence[str] | None = None,
    accepted: pd.DataFrame | None = None,
    time_column: str | None = None,
    max_speed: float | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The rows whose coordinates look wrong, worst first, under their own index.

    They gain the columns problem, lof, hint and repair, and `attrs["regions"]` names the region
    columns that were used. `baseline` and `accepted` are frames. The rest is as for lof_check.
    """
    frame = _as_frame(frame)
    with telling() as listener:
        call = Check(
            ignore=ignore,
            regions=regions,
            time_column=time_column,
            max_speed=max_speed,
            **Options(k=k, **options).given(),
        )
        beside, trusted = [time_column] if time_column else [], None
        if baseline is None:
            given = read(frame, partition_by, call.options, listener, beside=beside)
        else:
            theirs, name = _as_frame(baseline), "the baseline"
            trusted = read(theirs, partition_by, call.options, listener, name, beside=beside)
            given = read_new(frame, None, trusted, listener, "the frame")
        passed = None if accepted is None else _are_accepted(given, frame, accepted)
        _notice_tracks(given, time_column, listener)
        if time_column is not None:
            tracks = _as_tracks(given, trusted, time_column, call.max_speed, listener)
            failures, names = tracks.failures(time_column, call.ignore or (), passed), []
        else:
            evidence = _evidence(given, trusted, call, listener)
            failures, names = (
                rules.check(evidence, call.ignore or (), passed),
                evidence.region_names,
            )
    result = _with_verdicts(frame.iloc[failures.rows], failures)
    result.attrs["regions"] = names
    return result


def _as_frame(points: Any) -> pd.DataFrame:
    # Imported here, so that `from pglof import *` works without pandas.
    import pandas as pd

    frame = as_frame(points)
    if frame is not None:
        return frame
    names = column_names_of(points)
    return pd.DataFrame({name: np.asarray(points[name]) for name in names} if names else points)


def _table_of(given: Given) -> Frame | None:
    table = given.reading and given.reading.table
    return table if isinstance(table, Frame) else None


def _as_tracks(
    given: Given, trusted: Given | None, name: str, max_speed: float | None, listener: Listener
) -> TrackCheck:
    def fixes_of(each: Given, things: Index) -> Fixes:
        if (table := _table_of(each)) is None:
            raise LofError("time_column needs frames whose columns have names")
        return Fixes(each.rows.coordinates, things.astype(np.int64), table.seconds(name, listener))

    metric, rows = Settings.of(given.options).metric, given.rows
    notice_misread(rows.coordinates, metric, rows.name, rows.advisor, listener)
    things, history = rows.groups, trusted and fixes_of(trusted, trusted.rows.groups)
    if trusted and given.labels:
        # The things that the baseline lacks all have -1, and must be told apart again.
        table, names = _table_of(given), given.options.partition_by or ()
        own = table.groups([table.column(n, "partition_by") for n in names])[0] if table else 0
        things = np.where(things < 0, trusted.rows.group_count + own, things)
    return TrackCheck(metric, fixes_of(given, things), history, max_speed, listener)


def _notice_tracks(given: Given, told: str | None, listener: Listener) -> None:
    table, rows, count = _table_of(given), given.rows, times.SAMPLE_FIXES
    if not (table and given.reading) or rows.values is not None:
        return
    likely = [table.column(told, "time_column")] if told else times.likely_times(given.reading)
    things = [] if given.labels else times.likely_things(given.reading, likely)
    times.notice_tracks(
        rows.name,
        Settings.of(given.options).metric,
        rows.coordinates[:count],
        np.maximum(rows.groups[:count], np.int32(0)),
        {column.name: table.first_ranks(column, count) for column in likely},
        {column.name: table.first_ranks(column, count) for column in things if likely},
        told is not None,
        listener,
    )


def _evidence(given: Given, trusted: Given | None, call: Check, listener: Listener) -> Evidence:
    regions = _regions(given, trusted, call)
    if trusted is None:
        settings = Settings.of(given.options, for_check=True)
        model = judge.fit_for_check(given.rows, settings, listener)
        return judge.against_themselves(model, given.rows, _claims(given, regions), regions)
    rows = trusted.rows
    settings = Settings.of(trusted.options, for_check=True)
    model, claims = judge.fit_for_check(rows, settings, listener), _claims(given, regions)
    sites = Sites.of(settings.metric, rows.coordinates, rows.groups, _claims(trusted, regions))
    return judge.against_baseline(model, TrustedRows(sites), given.rows, claims, regions, listener)


def _regions(given: Given, trusted: Given | None, call: Check) -> RegionColumns:
    if given.reading is None or (trusted and trusted.reading is None):
        if call.regions:
            raise LofError("regions needs frames whose columns have names")
        return RegionColumns([], False, [])
    other = trusted.reading.table if trusted and trusted.reading else None
    dimensions = given.rows.coordinates.shape[1]
    return region_columns(given.reading, dimensions, given.options, call.regions, other)


def _claims(given: Given, regions: RegionColumns) -> list[Ints]:
    if (table := _table_of(given)) is None:
        return []
    return [
        vocabulary.claims(table.repetitive_texts(table.column(name, "regions")))
        for name, vocabulary in zip(regions.names, regions.vocabularies, strict=True)
    ]


def _are_accepted(given: Given, frame: pd.DataFrame, accepted: pd.DataFrame) -> Mask:
    """Whether a row of `accepted` is equal in every column that the two share."""
    ours, theirs = Frame(frame, "the frame"), Frame(accepted, "accepted")
    needed = given.reading.columns if given.reading else ours.columns
    pairs = shared_columns(ours, theirs, needed)

    def hashed(table: Frame, side: int) -> Ints:
        rows = np.column_stack([table.repetitive_texts(pair[side]).hashes() for pair in pairs])
        return digests(rows, np.zeros(len(rows), np.int32))

    return np.isin(hashed(ours, 0), hashed(theirs, 1))


def _with_verdicts(rows: pd.DataFrame, failures: Failures) -> pd.DataFrame:
    repairs = [None if np.isnan(point[0]) else tuple(point) for point in failures.repairs.tolist()]
    verdicts = {
        "problem": np.array(PROBLEMS, object)[failures.problems],
        "lof": failures.lof,
        "hint": failures.hints,
        "repair": np.fromiter(repairs, object, len(repairs)),
    }
    rows = rows.rename(columns={name: f"source_{name}" for name in verdicts})
    for place, (name, values) in enumerate(verdicts.items()):
        rows.insert(place, name, values)
    return rows
