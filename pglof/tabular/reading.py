"""How a table's columns become coordinates, once all that was left out has been decided."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic

from pglof.engine.metrics import Metric
from pglof.tabular.names import Axis
from pglof.tabular.systems import System
from pglof.tabular.tables import AnyColumn, Table, names_of


class Form(Enum):
    COLUMNS = auto()  # A column for each coordinate.
    X_AND_Y = auto()  # One column of points or shapes, which gives two columns of numbers.
    SPELLED_POINT = auto()  # One column of text.
    ARRAY = auto()


@dataclass(frozen=True)
class Reading(Generic[AnyColumn]):
    """Under haversine, coordinates and any separate columns are (latitude, longitude)."""

    table: Table[AnyColumn]
    columns: list[AnyColumn]
    form: Form
    metric: Metric
    # What each coordinate means, where that is known. Under Euclidean, an array has no axes.
    axes: tuple[Axis | None, ...] = ()
    are_degrees: bool = False
    system: System | None = None
    # For separate columns on the globe: how many units make a degree, negative if south or west.
    per_degree: tuple[float, ...] = ()
    # Whether the metric was found from the rows, and so could change when they do.
    finds_metric: bool = False
    # Whether the caller has said nothing of how the columns' units compare.
    compares_spreads: bool = False
    # For spelled points that do not say which coordinate is which: the axis taken to come first.
    first_of_bare: Axis | None = None

    def axis_names(self, dimensions: int) -> list[str]:
        """A name for each coordinate, to show to users."""
        if len(self.columns) == dimensions:
            return names_of(self.columns)
        name = self.columns[0].name
        if self.form is not Form.ARRAY:
            return [f"{name}.{axis}" for axis in "xy"]
        return [f"{name}[{at}]" for at in range(1, dimensions + 1)]

    @property
    def variant(self) -> int:
        """A number for whatever else the rows decided: an SRID, an order, or signs to turn."""
        if self.system:
            return self.system.srid or -int(self.first_of_bare is Axis.EAST)
        return sum(1 << at for at, units in enumerate(self.per_degree) if units < 0)
