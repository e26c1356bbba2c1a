"""The errors and warnings that tell a caller which rows cannot be scored, and why."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from pglof.engine.metrics import (
    CAUSES,
    EUCLIDEAN,
    MISSING,
    NO_VALUE,
    OUT_OF_RANGE,
    SCORABLE,
    Causes,
    Metric,
)
from pglof.engine.runtime.kernels import Floats, Ints
from pglof.engine.scoring.layout import GroupSizes, Layout
from pglof.engine.scoring.ranking import share_of
from pglof.engine.settings import Settings, half
from pglof.spec.errors import BAD_DATA, LofError, counted
from pglof.spec.options import FEWEST_LOCATIONS
from pglof.spec.wording import spelled, spelled_call

_TOO_SMALL = "There is nothing to compare a row with."


class Listener(Protocol):
    def notice(self, message: str, hint: str | None = None) -> None: ...

    def warn(self, message: str, hint: str | None = None) -> None: ...


class Advisor:
    """Words the parts of a message that depend on where the coordinates came from."""

    # A value that is no number, with the name of its column.
    unreadable: str | None = None
    # The same, of value_column.
    unreadable_value: str | None = None

    def holder(self, axis: int) -> str:
        """What holds this coordinate."""
        return f"column {axis}"

    def swapping(self, step: str) -> str:
        """A hint to swap latitude and longitude."""
        return f"{step}."

    def dividing(self, step: str, power: int) -> str:
        """A hint to divide latitude and longitude by this power of ten."""
        return f"{step}."

    def reading_hint(self) -> str:
        return "Check that these are the coordinate columns, and that they hold numbers."


def count_causes(cause: Causes) -> Ints:
    """How many rows have each of the CAUSES, at those indices."""
    return np.array([np.count_nonzero(cause == each) for each in CAUSES])


def refuse_swapped(coordinates: Floats, metric: Metric, name: str, advisor: Advisor) -> None:
    """Raise if most latitudes are impossible, which means that the columns are not as assumed."""
    if not metric.is_geographic:
        return
    latitude = coordinates[:, 0]
    is_past = np.abs(latitude) > 90
    past = np.count_nonzero(is_past)
    if not past or 2 * past <= (present := np.count_nonzero(~np.isnan(latitude))):
        return
    raise LofError(
        f"{past:,} of the {present:,} latitudes in {name} lie past 90 degrees, "
        f"such as {latitude[is_past.argmax()]:.15g} in {advisor.holder(0)}",
        _why_past(coordinates[is_past], advisor),
        BAD_DATA,
    )


def notice_misread(
    coordinates: Floats, metric: Metric, name: str, advisor: Advisor, listener: Listener
) -> None:
    """For a call that goes on whatever the rows hold: say so if whole columns look wrong."""
    try:
        refuse_swapped(coordinates, metric, name, advisor)
    except LofError as error:
        listener.notice(error.message, error.hint)
    if advisor.unreadable and np.isnan(coordinates).any(axis=1).all():
        listener.notice(
            f"no row of {name} has coordinates that can be read: there is {advisor.unreadable}",
            advisor.reading_hint(),
        )


def _why_past(coordinates: Floats, advisor: Advisor) -> str:
    latitude, longitude = np.nanquantile(np.abs(np.nan_to_num(coordinates)), 0.9, axis=0)
    if longitude <= 90 and latitude <= 360:
        return advisor.swapping("Latitude and longitude look swapped. Swap them back")
    projected = f"If they are projected coordinates, pass {spelled(metric=EUCLIDEAN.name)}."
    fitting = [n for n in (5, 6, 7) if latitude <= 90 * 10**n and longitude <= 180 * 10**n]
    known = coordinates[np.isfinite(coordinates)]
    if not fitting or latitude < 1e5 or (known != np.round(known)).any():
        return projected
    others = f" (they could also be times 10^{fitting[-1]})" if len(fitting) > 1 else ""
    step = f"If they are degrees times 10^{fitting[0]}{others}, divide them"
    scaled = advisor.dividing(step, fitting[0])
    # No projection of the Earth in metres reaches this far.
    return scaled if max(latitude, longitude) > 2.1e7 else f"{projected} {scaled}"


def refuse_unusable(layout: Layout, name: str, advisor: Advisor) -> None:
    """Raise if there are rows, and none has coordinates that can be used."""
    if len(layout.cause) and not len(layout.copies):
        causes = count_causes(layout.cause)
        raise LofError(
            f"no row of {name} can be scored: {_listed(causes, advisor)}",
            "Check that it holds plain numbers." if causes[NO_VALUE] else advisor.reading_hint(),
            BAD_DATA,
        )


def refuse_too_few(sizes: GroupSizes, settings: Settings, name: str, is_partitioned: bool) -> None:
    """Raise if there are locations, and no group has enough of them for k."""
    most, k = sizes.largest(settings), settings.ks[-1]
    if not most or sizes.are_scored(settings).any():
        return
    holder = f"the largest group of {name}" if is_partitioned else name
    if settings.adapts_k:
        raise LofError(
            f"a score needs {FEWEST_LOCATIONS} distinct locations, but {holder} has {most}",
            f"Pass {spelled(k=1)} to score them all the same." if half(most) else _TOO_SMALL,
        )
    option = "k_max" if len(settings.ks) > 1 else "k"
    unit = "rows" if settings.duplicates == "keep" else "distinct locations"
    raise LofError(
        f"{option} = {k} needs at least {k + 1} {unit}, but {holder} has {most}",
        _smaller_k(option, int(sizes.locations.max())),
    )


def _smaller_k(option: str, locations: int) -> str:
    if locations >= FEWEST_LOCATIONS:
        left_out = "k" if option == "k" else "k and k_max"
        return f"Leave {left_out} out, or pass a {option} of {half(locations)} or less."
    return f"Pass a {option} of 1." if half(locations) else _TOO_SMALL


def warn_unscored(
    total: int, unscored: Ints, name: str, advisor: Advisor, listener: Listener
) -> None:
    """`unscored` is `count_causes` of those among `total` rows that have no score."""
    if unscored.any():
        listener.warn(
            f"{unscored.sum():,} of {counted(total, 'row')} in {name} cannot be scored: "
            + _listed(unscored, advisor),
            f"{spelled_call('check')} lists them.",
        )


def warn_unscored_rows(
    causes: Ints,
    sizes: GroupSizes,
    settings: Settings,
    name: str,
    advisor: Advisor,
    listener: Listener,
) -> None:
    """`warn_unscored`, given `count_causes` of all the rows."""
    unscored = causes.copy()
    unscored[SCORABLE] = sizes.rows[~sizes.are_scored(settings)].sum()
    warn_unscored(int(causes.sum()), unscored, name, advisor, listener)


def notice_small(
    sizes: GroupSizes, settings: Settings, name: str, is_partitioned: bool, listener: Listener
) -> None:
    """Tell of a table or of groups that are scored, but too small for the scores to say much."""
    scored, k = sizes.are_scored(settings), settings.ks[0]
    cramped = 0 if settings.adapts_k else int(np.count_nonzero(scored & (sizes.locations < 2 * k)))
    if not is_partitioned:
        if cramped:
            count = int(sizes.locations[0])
            listener.notice(
                f"k = {k} is over half of the {counted(count, 'location')} of {name}, "
                "so no row can stand out",
                _smaller_k("k", count),
            )
        return
    if cramped:
        listener.notice(
            f"{counted(cramped, 'group')} with under {2 * k} locations (2k), "
            "where no row can stand out",
            "Leave k out, and each small group gets a k that suits it.",
        )
    if settings.contamination is not None:
        totals, times = np.unique(sizes.rows[scored], return_counts=True)
        flags = np.array([share_of(settings.contamination, n) for n in totals.tolist()])
        if blind := int(times[flags == 0].sum()):
            listener.notice(
                f"{counted(blind, 'group')} too small for contamination = "
                f"{settings.contamination:g} to flag a row",
                "threshold flags rows in groups of any size.",
            )


def _listed(unscored: Ints, advisor: Advisor) -> str:
    """A row that is SCORABLE and still has no score is in too small a group."""
    example, value = (
        f" (such as {text})" if text else ""
        for text in (advisor.unreadable, advisor.unreadable_value)
    )
    counts = {
        f"with missing or non-numeric coordinates{example}": unscored[MISSING],
        "out of range": unscored[OUT_OF_RANGE],
        f"with no usable number in value_column{value}": unscored[NO_VALUE],
        "in a group with too few locations": unscored[SCORABLE],
    }
    return ", ".join(f"{count:,} {why}" for why, count in counts.items() if count)
