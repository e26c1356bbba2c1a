"""Fill in the defaults of a caller's options, and refuse those that conflict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pglof.engine import stages
from pglof.engine.methods import LOF, METHODS, Method
from pglof.engine.metrics import EUCLIDEAN, METRICS, Metric
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.search.shortlist import Lists
from pglof.spec.errors import PAST_LIMIT, LofError
from pglof.spec.options import DEFAULT_K, FEWEST_LOCATIONS, MAX_GRID, Options
from pglof.spec.wording import spelled

_Count = TypeVar("_Count", int, Ints)
# Values vary more than densities do, so their default threshold is higher.
VALUE_THRESHOLD = 5.0


@dataclass(frozen=True)
class Settings:
    """Everything that decides a score, with nothing left to a default."""

    ks: tuple[int, ...]
    # Whether k was left out. It is then the largest k, and a small group gets a lower one.
    adapts_k: bool
    metric: Metric
    duplicates: str
    method: Method
    threshold: float
    contamination: float | None
    scale: str | None
    components: int | None
    value_column: str | None

    @classmethod
    def of(cls, options: Options, for_check: bool = False) -> Settings:
        """By default, a check has a higher threshold, and counts a pile of places as one."""
        method = METHODS[options.method] if options.method else LOF
        usual = method.check_threshold if for_check else method.threshold
        duplicates = "collapse" if for_check else "distinct"
        if options.value_column is not None:
            _refuse_with_values(options)
            usual, duplicates = usual if for_check else VALUE_THRESHOLD, "distinct"
        settings = cls(
            ks=_ks(options.k or DEFAULT_K, options.k_max),
            adapts_k=options.k is None and options.k_max is None,
            metric=METRICS[options.metric] if options.metric else EUCLIDEAN,
            duplicates=options.duplicates or duplicates,
            method=method,
            threshold=usual if options.threshold is None else options.threshold,
            contamination=options.contamination,
            scale=options.scale,
            components=options.components,
            value_column=options.value_column,
        )
        settings._refuse_conflicts()
        return settings

    @property
    def fits_space(self) -> bool:
        """Whether each group's points are scaled or projected before the search."""
        return self.scale is not None or self.components is not None

    @property
    def is_local(self) -> bool:
        """Whether a score depends only on the rows near it."""
        return self.method.is_local and not self.fits_space and self.value_column is None

    @property
    def too_few(self) -> str:
        """Why a row with usable coordinates can still have no score."""
        if self.adapts_k:
            return f"its group has under {FEWEST_LOCATIONS} locations"
        return f"its group has too few locations for k = {self.ks[-1]}"

    def group_ks(self, locations: Ints) -> Ints:
        """The largest k of groups with so many locations. It is 0 where no k will do."""
        if not self.adapts_k:
            return np.full(len(locations), self.ks[-1])
        return np.where(locations < FEWEST_LOCATIONS, 0, np.minimum(self.ks[-1], half(locations)))

    def neighborhoods(
        self,
        lists: Lists,
        size: Floats,
        copies: Ints,
        group_ks: Ints,
        groups: Index,
        new: bool = False,
    ) -> stages.Neighborhoods:
        """`groups` has the group of each list, and `group_ks` is the result of that method."""
        lowered = group_ks[groups] if (group_ks < self.ks[-1]).any() else group_ks[:0]
        return stages.neighborhoods(lists, size, copies, self.ks, lowered, self.duplicates, new)

    def _refuse_conflicts(self) -> None:
        metric, method = self.metric, self.method
        if self.fits_space and not metric.has_axes:
            name = "scale" if self.scale else "components"
            raise LofError(
                f"{name} cannot be used with metric {metric.name}",
                f"Leave {name} out, or pass {spelled(metric=EUCLIDEAN.name)}.",
            )
        if self.duplicates == "keep" and not method.allows_zero_distance:
            raise LofError(
                f"method {method.name} cannot be used with duplicates keep",
                f"Pass {spelled(duplicates='distinct')} or 'collapse'.",
            )
        if method.is_probability and self.threshold >= 1:
            raise LofError(
                f"threshold = {self.threshold:g} flags nothing under method {method.name}",
                f"{method.name} is a probability: pass a threshold below 1.",
            )


def half(locations: _Count) -> _Count:
    """The largest k at which rows can stand out. Nearer the whole count, all scores approach 1."""
    return (locations - 1) // 2


def _refuse_with_values(options: Options) -> None:
    for name in ("method", "k_max"):
        if getattr(options, name) is not None:
            raise LofError(
                f"{name} cannot be used with value_column",
                f"Leave {name} out: a value has a score of its own, at one k.",
            )


def _ks(k: int, k_max: int | None) -> tuple[int, ...]:
    if k_max is None:
        return (k,)
    if k_max < k:
        raise LofError(f"k_max = {k_max} is below k = {k}", "Pass a smaller k or a larger k_max.")
    if k_max - k >= MAX_GRID:
        raise LofError(
            f"k = {k} to k_max = {k_max} is more than {MAX_GRID} values of k",
            f"Pass a k_max of {k + MAX_GRID - 1} or less.",
            PAST_LIMIT,
        )
    return tuple(range(k, k_max + 1))
