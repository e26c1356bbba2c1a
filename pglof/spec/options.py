"""The options that SQL, Python and the command line share, declared and validated once."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from pglof.spec.errors import PAST_LIMIT, LofError

DEFAULT_K = 20
MAX_K = 1000
MAX_DIMENSIONS = 2000
MAX_GRID = 200
PROBLEMS = (
    "missing",
    "out_of_range",
    "null_island",
    "too_few_points",
    "misplaced",
    "outlier",
    "pile",
)


def _option(sql_type: str, help: str, *choices: str) -> Any:
    return field(default=None, metadata={"sql": sql_type, "help": help, "choices": choices})


@dataclass(frozen=True)
class Options:
    """What a caller asked for. None leaves the choice to a tracked view, or to the default."""

    k: int | None = _option("integer", f"Neighbours to compare each row with ({DEFAULT_K}).")
    columns: Sequence[str] | None = _option("text[]", "Coordinate columns (found by name or type).")
    metric: str | None = _option("text", "Distance (from the columns).", "haversine", "euclidean")
    id_column: str | None = _option("text", "Column that names a row (the primary key).")
    k_max: int | None = _option("integer", "Take each row's largest score over k..k_max.")
    duplicates: str | None = _option(
        "text", "How rows at one location count (distinct).", "distinct", "collapse", "keep"
    )
    method: str | None = _option("text", "The score (lof).", "lof", "simplified", "loop")
    threshold: float | None = _option("float8", "Flag scores over this (2; 0.9 for loop).")
    contamination: float | None = _option("float8", "Flag this share of the rows instead.")
    partition_by: Sequence[str] | None = _option("text[]", "Score each group apart.")
    scale: str | None = _option("text", "Scale each column.", "minmax", "standard", "robust")
    components: int | None = _option("integer", "Keep this many principal components.")

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not None:
                object.__setattr__(self, option.name, _cleaned(option.name, value, option.metadata))
        check_k("k", self.k)
        check_k("k_max", self.k_max)
        check_contamination(self.contamination)
        if self.threshold is not None and not 0 <= self.threshold < math.inf:
            raise LofError(f"threshold must be a finite number, 0 or more, not {self.threshold}")
        if self.components is not None and self.components < 1:
            raise LofError(f"components must be 1 or more, not {self.components}")
        if self.columns == ():
            raise LofError("columns is empty", "Name the coordinate columns, or leave it out.")
        if self.threshold is not None and self.contamination is not None:
            raise LofError(
                "threshold and contamination cannot be used together",
                "Pass threshold to flag by score, or contamination to flag a share of the rows.",
            )

    def given(self) -> dict[str, Any]:
        """The options that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, base: Options) -> Options:
        """These options, with `base` supplying those left out."""
        if self.threshold is not None or self.contamination is not None:
            base = replace(base, threshold=None, contamination=None)
        return replace(base, **self.given())

    def settings(self, strict: bool = False) -> Settings:
        """Fill in the defaults. `strict` picks a check's threshold rather than a flag's."""
        k = self.k or DEFAULT_K
        method = self.method or "lof"
        if self.k_max is not None and self.k_max < k:
            raise LofError(
                f"k_max = {self.k_max} is below k = {k}", "Pass a smaller k or a larger k_max."
            )
        if self.k_max is not None and self.k_max - k >= MAX_GRID:
            raise LofError(
                f"k = {k} to k_max = {self.k_max} is more than {MAX_GRID} values of k",
                f"Pass a k_max of {k + MAX_GRID - 1} or less.",
                PAST_LIMIT,
            )
        for name in ("scale", "components"):
            if self.metric == "haversine" and getattr(self, name) is not None:
                raise LofError(
                    f"{name} cannot be used with metric haversine",
                    f"Leave {name} out, or pass metric => 'euclidean'.",
                )
        if method == "loop" and self.duplicates == "keep":
            raise LofError(
                "method loop cannot be used with duplicates keep",
                "Pass duplicates => 'distinct' or 'collapse'.",
            )
        if method == "loop" and self.threshold is not None and self.threshold >= 1:
            raise LofError(
                f"threshold = {self.threshold:g} flags nothing under method loop",
                "loop is a probability: pass a threshold below 1.",
            )
        usual = (0.99 if strict else 0.9) if method == "loop" else (10.0 if strict else 2.0)
        return Settings(
            ks=tuple(range(k, (self.k_max or k) + 1)),
            metric=self.metric or "euclidean",
            duplicates=self.duplicates or "distinct",
            method=method,
            threshold=usual if self.threshold is None else self.threshold,
            contamination=self.contamination,
            scale=self.scale,
            components=self.components,
        )


@dataclass(frozen=True)
class Settings:
    """Everything that decides a score, with nothing left to a default."""

    ks: tuple[int, ...]
    metric: str
    duplicates: str
    method: str
    threshold: float
    contamination: float | None
    scale: str | None
    components: int | None

    @property
    def spherical(self) -> bool:
        return self.metric == "haversine"

    @property
    def is_local(self) -> bool:
        """Whether a score depends only on the rows near it."""
        return self.scale is None and self.components is None and self.method != "loop"


def check_k(name: str, k: int | None) -> None:
    if k is not None and k < 1:
        raise LofError(f"{name} must be 1 or more, not {k}", "10 to 50 suits most tables.")
    if k is not None and k > MAX_K:
        raise LofError(
            f"{name} = {k} is past the limit of {MAX_K}", "10 to 50 suits most tables.", PAST_LIMIT
        )


def check_dimensions(count: int) -> None:
    if count > MAX_DIMENSIONS:
        message = f"{count:,} dimensions is past the limit of {MAX_DIMENSIONS:,}"
        raise LofError(message, sqlstate=PAST_LIMIT)


def check_contamination(share: float | None) -> None:
    if share is not None and not 0 < share <= 0.5:
        raise LofError(
            f"contamination must be over 0 and at most 0.5, not {share:g}",
            "It is a share of the rows: 0.01 is 1%.",
        )


def _cleaned(name: str, value: Any, declared: Mapping[str, Any]) -> Any:
    if choices := declared["choices"]:
        if str(value).strip().lower() not in choices:
            raise LofError(f'unknown {name} "{value}"', f"Pass one of: {', '.join(choices)}.")
        return value.strip().lower()
    if declared["sql"] == "integer":
        if not isinstance(value, Integral) or isinstance(value, bool):
            raise LofError(f"{name} must be a whole number, not {value!r}")
        return int(value)
    if declared["sql"] == "float8":
        # JSON has no NaN or Infinity, so SQL sends those as text.
        if not isinstance(value, Real) and value not in ("NaN", "Infinity", "-Infinity"):
            raise LofError(f"{name} must be a number, not {value!r}")
        return float(value)
    if declared["sql"] == "text[]":
        names = (value,) if isinstance(value, str) else tuple(value)
        if not all(isinstance(item, str) for item in names):
            raise LofError(f"{name} must be a flat list of column names, with no NULL")
        return names
    return value
