"""What a build or a refresh did."""

from typing import NamedTuple

from pglof.engine.scoring.model import STAGES


class Outcome(NamedTuple):
    """After a build, `rows` and `outliers` are totals. After changes, they are what was gained."""

    rows: int
    outliers: int
    rows_changed: list[int]  # For each stage, as are the seconds.
    seconds: list[float]


NOTHING = Outcome(0, 0, [0] * len(STAGES), [0.0] * len(STAGES))
