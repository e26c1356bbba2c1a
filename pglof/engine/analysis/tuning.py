"""Choose k and contamination together, after Xu, Kakde and Chaudhuri (2019)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pglof.engine import pipeline
from pglof.engine.runtime.kernels import Floats, Ints
from pglof.engine.runtime.threads import in_parallel
from pglof.engine.scoring.diagnosis import Listener, count_causes, warn_unscored_rows
from pglof.engine.scoring.model import score_every_k
from pglof.engine.scoring.ranking import share_of
from pglof.engine.settings import Settings, half
from pglof.spec.errors import BAD_DATA, PAST_LIMIT, LofError, counted
from pglof.spec.options import MAX_GRID, TUNED, Options, check_contamination, check_k
from pglof.spec.wording import spelled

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
    rows: pipeline.Dataset,
    options: Options,
    ks: Sequence[int] | None,
    contaminations: Sequence[float] | None,
    listener: Listener,
) -> list[Tuning]:
    """One neighbour search serves the whole grid. Groups are scored apart and judged together."""
    settings, name = tuning_settings(options, ks, contaminations), rows.name
    layout = pipeline.prepare(rows, settings)
    sizes = layout.group_sizes
    most = sizes.largest(settings)
    if most <= settings.ks[-1]:
        if ks or most <= settings.ks[0]:
            k = settings.ks[-1 if ks else 0]
            raise LofError(
                f"tuning with k = {k} needs at least {k + 1} distinct locations, "
                f"but {name} has {most}",
                f"Pass ks of {half(most)} or less." if most > 3 else "It is too small to tune.",
            )
        settings = replace(settings, ks=tuple(k for k in KS if k < most))
        listener.notice(f"{name} has {most} locations, so k is tried from {KS[0]} to {most - 1}")

    by_k = score_every_k(layout, settings, lean=True).lof
    copies = np.where(np.isnan(by_k[:, 0]), 0, layout.copies)
    scored = int(copies.sum())
    warn_unscored_rows(count_causes(layout.cause), sizes, settings, name, rows.advisor, listener)
    if np.isinf(by_k).any():
        raise LofError(
            "some scores are infinite under duplicates keep, so they cannot be compared",
            f"Pass {spelled(duplicates='distinct')} or 'collapse'.",
            BAD_DATA,
        )

    asked = sorted(set(contaminations or CONTAMINATIONS))
    shares = [share for share in asked if 2 <= share_of(share, scored) <= scored // 2]
    if not shares:
        raise LofError(
            f"{name} has {counted(scored, 'scored row')}, too few for a contamination of "
            f"{asked[-1]:g} to pick 2 outliers",
            "Pass larger contaminations, up to 0.5.",
        )
    if len(shares) < len(asked):
        listener.notice(f"contaminations below {shares[0]:g} pick under 2 rows and are left out")
    picked = np.array([share_of(share, scored) for share in shares])
    return _judge(_moments(by_k, copies, picked), picked, shares, settings.ks)


def tuning_settings(
    options: Options, ks: Sequence[int] | None, shares: Sequence[float] | None
) -> Settings:
    """The settings that score every k of the grid. Raises for what tuning cannot take."""
    for name in TUNED:
        if getattr(options, name) is not None:
            raise LofError(
                f"{name} cannot be used with tuning, which chooses k and contamination",
                "Pass the values to try as ks and contaminations.",
            )
    if options.value_column is not None:
        raise LofError("value_column cannot be used with tuning", "The default k suits values.")
    settings = Settings.of(options)
    if settings.method.is_probability:
        message = f"method {settings.method.name} cannot be used with tuning"
        raise LofError(message, "Tune with method lof.")
    for name, grid in (("ks", ks), ("contaminations", shares)):
        if grid is not None and not (len(grid) and all(_is_number(value) for value in grid)):
            raise LofError(f"{name} must be a flat list of numbers, with no NULL")
        if len(grid or ()) > MAX_GRID:
            raise LofError(f"{name} holds more than the limit of {MAX_GRID}", None, PAST_LIMIT)
    for k in ks or ():
        check_k("each of ks", Options(k=k).k)
    for share in shares or ():
        check_contamination(share)
    return replace(settings, ks=tuple(sorted(set(ks or KS))), adapts_k=False)


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float, np.number))


def _moments(by_k: Floats, copies: Ints, picked: Ints) -> Floats:
    """For each contamination and k, compare ln LOF of the picked rows with that of as many next.

    Gives the difference of the two means, and the sum of the two variances.
    """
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
    # The probabilities round to 1, so the winner is the one with the smallest upper tail. Where
    # even the tails round to 0, the z-score of the normal approximation decides.
    freedom = 2.0 * picked - 2
    with np.errstate(invalid="ignore"):
        z = (best_t - centre) / np.sqrt(1 + best_t**2 / (2 * freedom))
    tail = np.nan_to_num(nctdtr(freedom, -centre, -best_t), nan=0.0)
    winner = np.lexsort((-np.nan_to_num(z, nan=np.inf), tail))[0]
    return [
        Tuning(share, ks[best_k[at]], float(best_t[at]), float(1 - tail[at]), bool(at == winner))
        for at, share in enumerate(shares)
    ]
