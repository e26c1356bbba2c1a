"""Choose k and contamination together, after Xu, Kakde and Chaudhuri (2019)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pglof.engine import stages
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import in_parallel
from pglof.engine.scoring.diagnosis import Listener, group_sizes, refuse_swapped, refuse_unusable
from pglof.engine.scoring.model import lay_out, plan, search
from pglof.engine.scoring.ranking import share_of
from pglof.spec.errors import BAD_DATA, PAST_LIMIT, LofError, counted
from pglof.spec.options import MAX_GRID, Options, check_contamination, check_k

KS = tuple(range(10, 51))
CONTAMINATIONS = tuple(percent / 100 for percent in range(1, 11))


class Tuning(NamedTuple):
    """The best k for one contamination, and how surely its outliers stand apart."""

    contamination: float
    k: int
    t: float
    probability: float
    is_best: bool


def tune(
    coordinates: Floats,
    groups: Index,
    group_count: int,
    options: Options,
    ks: Sequence[int] | None,
    contaminations: Sequence[float] | None,
    name: str,
    listener: Listener,
) -> list[Tuning]:
    """One neighbour search serves the whole grid. Groups are scored apart and judged together."""
    _check(options, ks, contaminations)
    settings = replace(options.settings(), ks=tuple(sorted(set(ks or KS))))
    refuse_swapped(coordinates, settings, name)
    plan(coordinates, settings)
    layout = lay_out(coordinates, groups, group_count, settings)
    refuse_unusable(layout, name)
    most = int(group_sizes(layout, settings).max(initial=0))
    if most <= settings.ks[-1]:
        if ks or most <= settings.ks[0]:
            k = settings.ks[-1 if ks else 0]
            raise LofError(
                f"tuning with k = {k} needs at least {k + 1} distinct locations, "
                f"but {name} has {most}",
                f"Pass ks of {most - 1} or less." if most > 3 else "It is too small to tune.",
            )
        settings = replace(settings, ks=tuple(k for k in KS if k < most))
        listener.notice(f"{name} has {most} locations, so k is tried from {KS[0]} to {most - 1}")

    near = search(layout, settings)
    k_distance = stages.k_distance(near, settings)
    lrd = stages.lrd(near, k_distance, k_distance, settings)
    by_k = stages.lof(near, k_distance, lrd, lrd, settings)
    copies = np.where(np.isnan(by_k[:, 0]), 0, layout.copies)
    rows = int(copies.sum())
    if rows < len(coordinates):
        listener.warn(f"{counted(len(coordinates) - rows, 'row')} in {name} cannot be scored")
    if np.isinf(by_k).any():
        raise LofError(
            "some scores are infinite under duplicates keep, so they cannot be compared",
            "Pass duplicates => 'distinct' or 'collapse'.",
            BAD_DATA,
        )

    asked = sorted(set(contaminations or CONTAMINATIONS))
    shares = [share for share in asked if 2 <= share_of(share, rows) <= rows // 2]
    if not shares:
        raise LofError(
            f"{name} has {counted(rows, 'scored row')}, too few for a contamination of "
            f"{asked[-1]:g} to pick 2 outliers",
            "Pass larger contaminations, up to 0.5.",
        )
    if len(shares) < len(asked):
        listener.notice(f"contaminations below {shares[0]:g} pick under 2 rows and are left out")
    picked = np.array([share_of(share, rows) for share in shares])
    return _judge(_moments(by_k, copies, picked), picked, shares, settings.ks)


def _check(options: Options, ks: Sequence[int] | None, shares: Sequence[float] | None) -> None:
    for name in ("k", "k_max", "threshold", "contamination"):
        if getattr(options, name) is not None:
            raise LofError(
                f"{name} cannot be used with tuning, which chooses k and contamination",
                "Pass the values to try as ks and contaminations.",
            )
    if options.method == "loop":
        raise LofError("method loop cannot be used with tuning", "Tune with method lof.")
    for name, grid in (("ks", ks), ("contaminations", shares)):
        if grid is not None and not (len(grid) and all(_is_number(value) for value in grid)):
            raise LofError(f"{name} must be a flat list of numbers, with no NULL")
        if len(grid or ()) > MAX_GRID:
            raise LofError(f"{name} holds more than the limit of {MAX_GRID}", None, PAST_LIMIT)
    for k in ks or ():
        check_k("each of ks", Options(k=k).k)
    for share in shares or ():
        check_contamination(share)


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float, np.number))


def _moments(by_k: Floats, copies: Ints, picked: Ints) -> Floats:
    """For each c and k: M_out - M_in, and V_out + V_in, of ln LOF."""
    result = np.empty((2, len(picked), by_k.shape[1]))
    rows = np.repeat(np.arange(len(copies)), copies)
    ignored = len(rows) - 2 * picked.max()

    def measure(column: int, _: int) -> None:
        top = np.log(np.sort(np.partition(by_k[:, column].take(rows), ignored)[ignored:])[::-1])
        for at, m in enumerate(picked):
            outer, inner = top[:m], top[m : 2 * m]
            result[0, at, column] = outer.mean() - inner.mean()
            result[1, at, column] = outer.var(ddof=1) + inner.var(ddof=1)

    in_parallel(measure, by_k.shape[1], 1)
    return result


def _judge(moments: Floats, picked: Ints, shares: list[float], ks: Sequence[int]) -> list[Tuning]:
    # Imported here: it is slow to load, and only tuning needs it.
    from scipy.special import nctdtr

    def statistic(gap: Floats, variance: Floats, m: Ints) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(gap > 1e-12, gap / np.sqrt(variance / m), 0.0)

    t = statistic(moments[0], moments[1], picked[:, None])
    centre = statistic(moments[0].mean(axis=1), moments[1].mean(axis=1), picked)
    best_k, best_t = t.argmax(axis=1), t.max(axis=1)
    # The upper tail, by symmetry: the distribution function itself rounds to 1. Where even the
    # tail is too small for a float, the normal approximation's z-score still ranks.
    freedom = 2.0 * picked - 2
    with np.errstate(invalid="ignore"):
        z = (best_t - centre) / np.sqrt(1 + best_t**2 / (2 * freedom))
    tail = np.nan_to_num(nctdtr(freedom, -centre, -best_t), nan=0.0)
    winner = np.lexsort((-np.nan_to_num(z, nan=np.inf), tail))[0]
    return [
        Tuning(share, ks[best_k[at]], float(best_t[at]), float(1 - tail[at]), bool(at == winner))
        for at, share in enumerate(shares)
    ]
