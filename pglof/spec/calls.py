"""Each call's arguments and result, from which its SQL, SQLAlchemy and command-line forms are made.

A call is a dataclass, so that type checkers see its arguments. A dataclass takes the fields of its
last base first. So Predict(WithOptions, _Point) is (source, point, the options, partition).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, NamedTuple

from pglof.spec import columns as results
from pglof.spec.columns import Columns
from pglof.spec.errors import LofError
from pglof.spec.options import Kind, Options, checked, column_names, declared
from pglof.spec.problems import PROBLEMS, problem_names

# A table or a view. It is an OID by the time that a call runs. Before that, it is a name, or in
# SQLAlchemy also a Table or a model.
Relation = Any
# The names and values of a session's settings.
Session = dict[str, str]
# The options that mean something in a check of tracks.
_OF_TRACKS = ("columns", "metric", "id_column", "partition_by")


class Query(NamedTuple):
    """A SELECT in place of a source, and the caller's settings, under which it is to run."""

    text: str
    session: Session


# What a call reads: a relation, by its OID, or a query.
Origin = int | Query | None


class Argument(NamedTuple):
    name: str
    kind: Kind
    default: Any  # MISSING if it has none.

    @property
    def is_required(self) -> bool:
        return self.default is MISSING

    @property
    def is_positional(self) -> bool:
        """A source may be left out for a query. So, in SQL, may whatever comes after it."""
        return self.is_required or self.kind.is_positional


@dataclass(frozen=True)
class Call:
    function: ClassVar[str]  # Its name in SQL, after lof_.
    result: ClassVar[Columns] = ()
    # A long result can have a row for each source row, and so comes in batches.
    is_long: ClassVar[bool] = False
    writes: ClassVar[bool] = False
    # The command that makes this call, if that has another name than the function.
    command: ClassVar[str | None] = None

    # Where pglof is installed, if that is off the search path. It is not passed to the function.
    schema: str | None = field(default=None, kw_only=True)

    @classmethod
    def arguments(cls) -> list[Argument]:
        """Those of the SQL function, in order. Any that go only by name in Python come last."""
        listed = [each for each in fields(cls) if each.metadata]
        listed.sort(key=lambda each: each.kw_only is True)
        return [Argument(each.name, each.metadata["kind"], each.default) for each in listed]


@dataclass(frozen=True)
class WithOptions(Options, Call):
    """A call that takes the options of a score."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, kind, *_ in self.arguments():
            if kind.least is not None and getattr(self, name) is not None:
                object.__setattr__(self, name, checked(name, getattr(self, name), kind))

    @property
    def options(self) -> Options:
        return Options(**self.given())


def _positional(sql_type: str, help: str) -> dict[str, Kind]:
    return {"kind": Kind(sql_type, help, is_positional=True)}


@dataclass(frozen=True)
class _Relation(Call):
    source: Relation = field(metadata=declared("regclass", "A table, a view or a tracked view."))


@dataclass(frozen=True)
class ReadOnly(Call):
    """A call that only reads, and so can take a query as its source."""

    source: Relation = field(
        default=None, metadata=_positional("regclass", "A table, a view or a tracked view.")
    )
    query: Any = field(
        default=None, kw_only=True, metadata=declared("text", "One SELECT, in place of a source.")
    )
    # SQL and the client fill this in for a query.
    session: Session | None = field(default=None, kw_only=True, repr=False)

    @property
    def origin(self) -> Origin:
        if self.query is None:
            return int(self.source) if self.source is not None else None
        if self.source is not None:
            raise LofError("source and query cannot be used together", "Pass one of them.")
        return Query(self.query, self.session or {})


@dataclass(frozen=True)
class Listing(ReadOnly):
    """A call that lists rows. A client may have more of each row carried along with it."""

    is_long = True

    with_columns: Sequence[str] = field(default=(), kw_only=True)
    # Any column that looks like the row's name, if the memory limit allows.
    with_name: bool = field(default=False, kw_only=True)
    # The row's coordinates, as a map takes them.
    with_point: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class _Candidates(Listing):
    candidates: Relation = field(default=None, metadata=_positional("regclass", "The new points."))


@dataclass(frozen=True)
class _Point(ReadOnly):
    point: Any = field(
        default=(),
        metadata=_positional("float8[]", "One new point: latitude,longitude under haversine."),
    )


@dataclass(frozen=True)
class _Key(ReadOnly):
    key: object = field(default=None, metadata=_positional("text", "The row's key."))


@dataclass(frozen=True)
class _Grids(ReadOnly):
    ks: Iterable[int] | None = field(
        default=None, metadata=declared("integer[]", "The values of k to try (10 to 50).")
    )
    contaminations: Iterable[float] | None = field(
        default=None, metadata=declared("float8[]", "The shares of outliers to try (0.01 to 0.10).")
    )


@dataclass(frozen=True)
class Scores(WithOptions, Listing):
    """A row for each source row, most outlying first."""

    function = "scores"
    result = results.SCORES

    top: int | None = field(
        default=None, metadata=declared("integer", "Give only this many rows.", least=0)
    )


@dataclass(frozen=True)
class Neighbors(WithOptions, Listing):
    """A row for each source row and each location in its neighbourhood."""

    function = "neighbors"
    result = results.NEIGHBORS


@dataclass(frozen=True)
class Explain(WithOptions, _Key):
    """One row, which says why the source row with this key has its score."""

    function = "explain"
    result = results.EXPLANATION


@dataclass(frozen=True)
class ExplainInteger(Explain):
    """The same call, which SQL overloads so that an integer key needs no cast."""

    key: object = field(default=None, metadata=_positional("bigint", "The row's key."))


@dataclass(frozen=True)
class Predict(WithOptions, _Point):
    """The score of one new point."""

    function = "predict"
    result = (results.LOF,)

    partition: Sequence[Any] | None = field(
        default=None, metadata=declared("text[]", "The point's values of the partition columns.")
    )


@dataclass(frozen=True)
class PredictText(Predict):
    """The same call, which SQL overloads for a point that is written as [1, 2, 3]."""

    point: Any = field(default=None, metadata=_positional("text", "One new point."))


@dataclass(frozen=True)
class PredictVector(Predict):
    """The same call, which SQL overloads so that pgvector's types need no cast."""

    point: Any = field(default=None, metadata=_positional("anynonarray", "One new vector."))


@dataclass(frozen=True)
class PredictAll(WithOptions, _Candidates):
    """The columns of lof_scores, for each row of `candidates` as a new point."""

    function = "predict_all"
    result = results.SCORES
    command = "predict"


@dataclass(frozen=True)
class Tune(WithOptions, _Grids):
    """A row for each contamination, with the best k for it."""

    function = "tune"
    result = results.TUNING

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k is not None:
            raise LofError("lof_tune takes no k", "Pass the values to try as ks.")

    @classmethod
    def arguments(cls) -> list[Argument]:
        return [argument for argument in super().arguments() if argument.name != "k"]


@dataclass(frozen=True)
class _Scope(WithOptions, ReadOnly):
    baseline: Relation | None = field(
        default=None, metadata=declared("regclass", "A trusted relation to score the rows against.")
    )
    ignore: Sequence[str] | None = field(
        default=None, metadata=declared("text[]", "Problems to leave out.", *PROBLEMS)
    )


@dataclass(frozen=True)
class _Tolerance(_Scope):
    max_failures: int | None = field(
        default=0, metadata=declared("integer", "Pass with up to this many failing rows.", least=0)
    )


@dataclass(frozen=True)
class Checking(_Scope):
    """The arguments that lof_check and lof_assert share."""

    regions: Sequence[str] | None = field(
        default=None,
        metadata=declared(
            "text[]", "Columns that say where a row belongs, coarsest first (found; empty: none)."
        ),
    )
    accepted: Relation | None = field(
        default=None, metadata=declared("regclass", "A relation of reviewed rows, which pass.")
    )
    time_column: str | None = field(
        default=None,
        metadata=declared("text", "Take the rows as fixes of moving things, at these times."),
    )
    max_speed: float | None = field(
        default=None,
        metadata=declared("float8", "A faster step is a jump, in metres a second (found)."),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ignore is not None:
            object.__setattr__(self, "ignore", problem_names(self.ignore))
        if self.regions is not None:
            object.__setattr__(self, "regions", column_names("regions", self.regions))
        if self.max_speed is not None:
            object.__setattr__(self, "max_speed", self._checked_speed())
        if self.time_column is not None:
            self._refuse_with_tracks()

    def _checked_speed(self) -> float:
        speed: float = checked("max_speed", self.max_speed, Kind("float8", ""))
        if not 0 < speed < math.inf:
            raise LofError(f"max_speed must be a finite number over 0, not {speed:g}")
        if self.time_column is None:
            raise LofError("max_speed needs time_column", "Name the column of each row's time.")
        return speed

    def _refuse_with_tracks(self) -> None:
        given = [*self.given(), *(["regions"] if self.regions else [])]
        if unused := [name for name in given if name not in _OF_TRACKS]:
            raise LofError(
                f"{unused[0]} cannot be used with time_column",
                f"Leave {unused[0]} out: a fix is judged by its speed, which max_speed limits.",
            )


@dataclass(frozen=True)
class Check(Checking, Listing):
    """A row for each source row that fails the data-quality check."""

    function = "check"
    result: ClassVar[Columns] = results.FAILURES


@dataclass(frozen=True)
class CheckRows(Check):
    """lof_check with the text of each failing row, for dbt. It is in the schema pglof."""

    function = "check_rows"
    result = (*results.FAILURES, results.SOURCE_ROW)
    command = "check"

    # The rows are left out if they would pass the memory limit.
    with_row: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Assert(Checking, _Tolerance):
    """Raises check_violation if more than `max_failures` rows fail lof_check."""

    function = "assert"
    command = "check"


@dataclass(frozen=True)
class Track(WithOptions, _Relation):
    """Starts to store a source's scores, and gives the name of the tracked view."""

    function = "track"
    result = (results.VIEW,)
    writes = True

    name: str | None = field(
        default=None, metadata=declared("text", "Name of the view of scores (SOURCE's, with _lof).")
    )
    build: bool | None = field(
        default=True, metadata=declared("boolean", "Build now, and not in the first refresh.")
    )


@dataclass(frozen=True)
class Refresh(Call):
    """Brings tracked views up to date, and gives a row for each view and stage."""

    function = "refresh"
    result = results.REFRESHED
    writes = True

    source: Relation | None = field(
        default=None, metadata=declared("regclass", "A tracked view or table (all of them).")
    )
    rebuild: bool | None = field(
        default=False, metadata=declared("boolean", "Compute everything again.")
    )


@dataclass(frozen=True)
class Untrack(_Relation):
    """Removes all that lof_track made. It is the one call that is plain SQL, with no Python."""

    function = "untrack"
    writes = True


CALLS: dict[str, type[Call]] = {
    call.function: call
    for call in (
        *(Scores, Neighbors, Explain, Predict, PredictAll, Tune),
        *(Check, Assert, Track, Refresh, Untrack),
    )
}
OVERLOADS: tuple[type[Call], ...] = (ExplainInteger, PredictText, PredictVector)
# The public calls, and those that users do not make themselves.
EVERY_CALL: dict[str, type[Call]] = {**CALLS, CheckRows.function: CheckRows}
