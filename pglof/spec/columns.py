"""The columns that the calls give."""

from typing import NamedTuple

from pglof.spec.problems import PROBLEMS


class Column(NamedTuple):
    name: str
    sql_type: str
    is_nullable: bool = True
    # The integer column that this one is the text of, wherever a call does not fill it itself.
    text_of: str | None = None
    # The only values of a text column. A call gives each row's place among them.
    choices: tuple[str, ...] = ()
    # The length of every value of a float8[] column. A call gives a row of floats for each.
    length: int | None = None


Columns = tuple[Column, ...]
# The types of a row's point, where a client has it carried: on the globe, and on a plane.
GEOGRAPHY, GEOMETRY = "geography", "geometry"

_ID, _KEY = Column("id", "bigint"), Column("key", "text", text_of="id")
LOF = Column("lof", "float8")
SOURCE_ROW = Column("source_row", "text")
VIEW = Column("view", "regclass")

SCORES = (
    _ID,
    LOF,
    Column("is_outlier", "boolean"),
    Column("k_distance", "float8"),
    Column("lrd", "float8"),
    _KEY,
)
NEIGHBORS = (
    _ID,
    Column("neighbor_id", "bigint"),
    Column("rank", "integer", is_nullable=False),
    Column("distance", "float8", is_nullable=False),
    Column("reach_distance", "float8", is_nullable=False),
    Column("copies", "bigint", is_nullable=False),
    _KEY,
    Column("neighbor_key", "text", text_of="neighbor_id"),
)
TUNING = (
    Column("contamination", "float8"),
    Column("k", "integer"),
    Column("t", "float8"),
    Column("probability", "float8"),
    Column("is_best", "boolean"),
)
EXPLANATION = (
    LOF,
    Column("summary", "text"),
    Column("neighbors", "jsonb"),
    Column("contributions", "jsonb"),
)
FAILURES = (
    _ID,
    Column("problem", "text", choices=PROBLEMS),
    LOF,
    Column("hint", "text"),
    _KEY,
    Column("repair", "float8[]", length=2),
)
REFRESHED = (
    VIEW,
    Column("stage", "text"),
    Column("rows_changed", "bigint"),
    Column("duration", "interval"),
)
# Those of the view lof_status.
STATUS = (
    VIEW,
    Column("source", "regclass"),
    Column("k", "integer"),
    Column("metric", "text"),
    Column("options", "jsonb"),
    Column("rows", "bigint"),
    Column("outliers", "bigint"),
    Column("pending_changes", "bigint"),
    Column("is_fresh", "boolean"),
    Column("refreshed_at", "timestamptz"),
    Column("problem", "text"),
)
