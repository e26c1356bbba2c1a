"""The options that SQL, Python and the command line share, declared and validated once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from pglof.spec.errors import PAST_LIMIT, LofError

DEFAULT_K = 20
# With k left out, a group needs this many locations to be scored.
FEWEST_LOCATIONS = 5
MAX_K = 1000
MAX_DIMENSIONS = 2000
MAX_GRID = 200
# Tuning chooses these options, so it cannot be given them.
TUNED = ("k", "k_max", "threshold", "contamination")


class Kind(NamedTuple):
    """How an argument is declared in SQL and on the command line."""

    sql_type: str
    help: str
    choices: tuple[str, ...] = ()
    least: int | None = None  # Of a whole number.
    is_positional: bool = False


def declared(sql_type: str, help: str, *choices: str, least: int | None = None) -> dict[str, Kind]:
    """The metadata of a dataclass field that is an argument."""
    return {"kind": Kind(sql_type, help, choices, least)}


def _option(sql_type: str, help: str, *choices: str, least: int | None = None) -> Any:
    return field(default=None, metadata=declared(sql_type, help, *choices, least=least))


@dataclass(frozen=True)
class Options:
    """What a caller asked for. None leaves the choice to a tracked view, or to the default."""

    k: int | None = _option("integer", f"Neighbours to compare with ({DEFAULT_K}, or less if few).")
    columns: Sequence[str] | None = _option("text[]", "Coordinate columns (found by name or type).")
    metric: str | None = _option(
        "text", "Distance (from the columns).", "haversine", "euclidean", "cosine"
    )
    id_column: str | None = _option("text", "Column that names a row (the primary key).")
    k_max: int | None = _option("integer", "Take each row's largest score over k..k_max.")
    duplicates: str | None = _option(
        "text", "How rows at one location count (distinct).", "distinct", "collapse", "keep"
    )
    method: str | None = _option("text", "The score (lof).", "lof", "simplified", "loop", "knn")
    threshold: float | None = _option(
        "float8", "Flag scores over this (2; 0.9 for loop; 5 for values)."
    )
    contamination: float | None = _option("float8", "Flag this share of the rows instead.")
    partition_by: Sequence[str] | None = _option("text[]", "Score each group apart.")
    scale: str | None = _option("text", "Scale each column.", "minmax", "standard", "robust")
    components: int | None = _option("integer", "Keep this many principal components.", least=1)
    # It goes only by name, so that in SQL it follows the arguments that programs pass by position.
    value_column: str | None = field(
        default=None,
        kw_only=True,
        metadata=declared("text", "Score this number against those of the nearest rows."),
    )

    def __post_init__(self) -> None:
        for option in fields(Options):
            if (value := getattr(self, option.name)) is not None:
                cleaned = checked(option.name, value, option.metadata["kind"])
                object.__setattr__(self, option.name, cleaned)
        check_k("k", self.k)
        check_k("k_max", self.k_max)
        check_contamination(self.contamination)
        if self.threshold is not None and not 0 <= self.threshold < math.inf:
            raise LofError(f"threshold must be a finite number, 0 or more, not {self.threshold}")
        if self.columns == ():
            raise LofError("columns is empty", "Name the coordinate columns, or leave it out.")
        if self.threshold is not None and self.contamination is not None:
            raise LofError(
                "threshold and contamination cannot be used together",
                "Pass threshold to flag by score, or contamination to flag a share of the rows.",
            )

    def given(self) -> dict[str, Any]:
        """The options that are set."""
        values = {option.name: getattr(self, option.name) for option in fields(Options)}
        return {name: value for name, value in values.items() if value is not None}

    def over(self, base: Options) -> Options:
        """These options, with `base` supplying those left out."""
        if self.threshold is not None or self.contamination is not None:
            base = replace(base, threshold=None, contamination=None)
        return replace(base, **self.given())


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


def checked(name: str, value: Any, kind: Kind) -> Any:
    """An argument's value in its plain Python type. Raises if it is not of its kind."""
    if kind.choices:
        if str(value).strip().lower() not in kind.choices:
            raise LofError(f'unknown {name} "{value}"', f"Pass one of: {', '.join(kind.choices)}.")
        return value.strip().lower()
    if kind.sql_type == "integer":
        if not isinstance(value, Integral) or isinstance(value, bool):
            raise LofError(f"{name} must be a whole number, not {value!r}")
        if kind.least is not None and int(value) < kind.least:
            raise LofError(f"{name} must be {kind.least} or more, not {value}")
        return int(value)
    if kind.sql_type == "float8":
        # JSON has no NaN or Infinity, so SQL sends those as text.
        if not isinstance(value, Real) and value not in ("NaN", "Infinity", "-Infinity"):
            raise LofError(f"{name} must be a number, not {value!r}")
        return float(value)
    return column_names(name, value) if kind.sql_type == "text[]" else value


def column_names(name: str, value: Any) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) else tuple(value)
    if not all(isinstance(item, str) for item in names):
        raise LofError(f"{name} must be a flat list of column names, with no NULL")
    return names
