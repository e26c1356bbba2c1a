"""The data-quality check on a DataFrame, with no database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pglof.engine.checking import judge, rules
from pglof.engine.checking.atlas import Sites
from pglof.engine.checking.evidence import Evidence, RegionColumns, TrustedRows
from pglof.engine.runtime.kernels import Ints, Mask
from pglof.engine.scoring.diagnosis import Listener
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
    **options: Any,
) -> pd.DataFrame:
    """The rows whose coordinates look wrong, worst first, under their own index.

    They gain the columns problem, lof, hint and repair, and `attrs["regions"]` names the region
    columns that were used. `baseline` and `accepted` are frames. The rest is as for lof_check.
    """
    frame = _as_frame(frame)
    with telling() as listener:
        call = Check(ignore=ignore, regions=regions, **Options(k=k, **options).given())
        if baseline is None:
            given = read(frame, partition_by, call.options, listener)
            evidence = _against_themselves(given, call, listener)
        else:
            trusted = read(
                _as_frame(baseline), partition_by, call.options, listener, "the baseline"
            )
            given = read_new(frame, None, trusted, listener, "the frame")
            evidence = _against_baseline(given, trusted, call, listener)
        passed = None if accepted is None else _are_accepted(given, frame, accepted)
        failures = rules.check(evidence, call.ignore or (), passed)
    result = _with_verdicts(frame.iloc[failures.rows], failures)
    result.attrs["regions"] = evidence.region_names
    return result


def _as_frame(points: Any) -> pd.DataFrame:
    # Imported here, so that `from pglof import *` works without pandas.
    import pandas as pd

    frame = as_frame(points)
    if frame is not None:
        return frame
    names = column_names_of(points)
    return pd.DataFrame({name: np.asarray(points[name]) for name in names} if names else points)


def _against_themselves(given: Given, call: Check, listener: Listener) -> Evidence:
    regions = _regions(given, None, call)
    model = judge.fit_for_check(given.rows, Settings.of(given.options, for_check=True), listener)
    return judge.against_themselves(model, given.rows, _claims(given, regions), regions)


def _against_baseline(given: Given, trusted: Given, call: Check, listener: Listener) -> Evidence:
    regions, rows = _regions(given, trusted, call), trusted.rows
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
    table = given.reading and given.reading.table
    if not isinstance(table, Frame):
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


def _with_verdicts(rows: pd.DataFrame, failures: rules.Failures) -> pd.DataFrame:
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
