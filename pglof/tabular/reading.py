"""How a table's columns become coordinates, once all that was left out has been decided."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic

import numpy as np

from pglof.engine.metrics import EUCLIDEAN, HAVERSINE, Metric
from pglof.engine.runtime.kernels import Floats
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.diagnosis import Advisor
from pglof.engine.texts.column import Texts
from pglof.spec.errors import BAD_DATA, LofError
from pglof.spec.quoting import quoted
from pglof.spec.wording import spelled
from pglof.tabular import names
from pglof.tabular.names import Axis
from pglof.tabular.spellings import EAST_OR_WEST
from pglof.tabular.systems import Angles, System
from pglof.tabular.tables import AnyColumn, Kind, Table, shown
from pglof.tabular.values import Numbers, numbers_in, points_in

# The sign of an O, by the language of the column's name. English and French names leave it open.
_SIGNS_OF_O = {"lang": 1, "laeng": 1, "lengte": 1, "longitude": 0, "longitud": -1}


class Form(Enum):
    COLUMNS = auto()  # A column for each coordinate.
    X_AND_Y = auto()  # One column of points or shapes, which gives two columns of numbers.
    SPELLED_POINT = auto()  # One column of text.
    ARRAY = auto()


@dataclass
class Reading(Advisor, Generic[AnyColumn]):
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
    # Whether some of its spelled points do not say which coordinate comes first.
    has_bare_pairs: bool = False
    # The first value met that is not empty, and yet no coordinate.
    unreadable: str | None = None
    _is_unread_angle: bool = False

    @property
    def variant(self) -> int:
        """A number for whatever else the rows decided: an SRID, or which signs are turned."""
        if self.system:
            return self.system.srid
        return sum(1 << at for at, units in enumerate(self.per_degree) if units < 0)

    def matrix(self, columns: Sequence[Floats | Texts]) -> Floats:
        """A row for each row, with NaN for whatever is not a number. It takes no array."""
        if self.form is Form.SPELLED_POINT:
            assert isinstance(columns[0], Texts)
            return self._points(columns[0])
        if self.form is Form.X_AND_Y and self.axes[0] is Axis.NORTH:
            columns = columns[::-1]
        result = np.empty((len(columns[0]), len(columns)))
        for at, values in enumerate(columns):
            resources().check()
            if isinstance(values, Texts):
                result[:, at] = self._numbers(values, at)
            else:
                result[:, at] = self._scaled(values, at)
        angles = self.system and self.system.angles
        if self.metric.is_geographic and angles and angles != Angles():
            angles.convert(result)
        return result

    def holder(self, axis: int) -> str:
        return f'"{self.columns[min(axis, len(self.columns) - 1)].name}"'

    def swapping(self, step: str) -> str:
        first, last = (quoted(column.name) for column in (self.columns[0], self.columns[-1]))
        added = {"fixed_lat": last, "fixed_lon": first}
        if self.form is Form.SPELLED_POINT and self.has_bare_pairs:
            is_turned = names.has_longitude_first(self.columns[0].name)
            added = {"lat_then_lon" if is_turned else "lon_then_lat": first}
        elif self.system:
            added = {"flipped": self._changed("ST_FlipCoordinates({})")}
        elif self.form is not Form.COLUMNS:
            return super().swapping(step)
        return self.table.advice(step, added)

    def dividing(self, step: str, power: int) -> str:
        if self.form is not Form.COLUMNS:
            return super().dividing(step, power)
        north, east = (quoted(column.name) for column in self.columns)
        return self.table.advice(step, {f"lat_e{power}": north, f"lon_e{power}": east})

    def not_points(self, example: str = "") -> LofError:
        name = self.columns[0].name
        return LofError(
            f'column "{name}" of {self.table.label} holds shapes that are not points{example}',
            self.table.advice("Score their centres", {"centre": self._changed("ST_Centroid({})")}),
            BAD_DATA,
        )

    def mixed_srids(self, example: str = "") -> LofError:
        return LofError(
            f'column "{self.columns[0].name}" of {self.table.label} mixes SRIDs{example}',
            self.table.advice(
                "Transform them", {"in_degrees": self._changed("ST_Transform({}, 4326)")}
            ),
            BAD_DATA,
        )

    def _changed(self, template: str) -> str:
        """SQL that applies a function of PostGIS to the column. A text stays a text."""
        name = quoted(self.columns[0].name)
        if self.columns[0].kind is Kind.SHAPE:
            return template.format(f"{name}::geometry")
        return f"ST_AsEWKT({template.format(f'{name}::text::geometry')})"

    def _scaled(self, values: Floats, at: int) -> Floats:
        if not self.per_degree or self.per_degree[at] == 1:
            return values
        degrees = values / self.per_degree[at]
        # Degrees west may run from 0 to 360.
        is_past = (degrees < -180) & (degrees >= -360) & (self.per_degree[at] < 0 < at)
        return degrees + 360 * is_past

    def _numbers(self, texts: Texts, at: int) -> Floats:
        name, found = self.columns[at].name, numbers_in(texts, self.are_degrees)
        self._note_unreadable(texts, found.values, name)
        # An angle is never in the thousands, so its comma is always a decimal one.
        if not self.metric.is_geographic and len(doubtful := found.doubtful_commas):
            raise LofError(
                f'the comma of {_value(texts, doubtful[0])} in column "{name}" could mark '
                "thousands or decimals",
                self._replacing("If it marks thousands, remove it", self.columns, ",", ""),
                BAD_DATA,
            )
        values = self._scaled(found.values, at)
        # A value's own hemisphere counts for more than its column's name.
        lettered = found.rows_where([bool(each.hemisphere) for each in found.readings])
        if len(lettered):
            self._refuse_other_axis(texts, found, at)
            values[lettered] = found.values[lettered]
            self._settle_o(texts, found, values, at)
        return values

    def _refuse_other_axis(self, texts: Texts, found: Numbers, at: int) -> None:
        """A few such values are mistakes for a check to find. If most are, the column is."""
        rows = found.rows_where([each.axis not in (None, self.axes[at]) for each in found.readings])
        if self.metric.is_geographic and 2 * len(rows) > np.count_nonzero(~np.isnan(found.values)):
            raise LofError(
                f'column "{self.columns[at].name}" of {self.table.label} is taken as '
                f"{'longitude' if at else 'latitude'}, but holds {_value(texts, rows[0])}",
                self.swapping("Swap the two"),
                BAD_DATA,
            )

    def _settle_o(self, texts: Texts, found: Numbers, values: Floats, at: int) -> None:
        rows = found.rows_where([each.hemisphere == EAST_OR_WEST for each in found.readings])
        name = self.columns[at].name
        sign = next((sign for word, sign in _SIGNS_OF_O.items() if word in names.plain(name)), 0)
        if len(rows) and not sign:
            raise LofError(
                f'the O of {_value(texts, rows[0])} in column "{name}" could mean east or west',
                self._replacing("If it means west, write W", [self.columns[at]], "O", "W"),
                BAD_DATA,
            )
        values[rows] = -np.abs(values[rows]) if sign < 0 else values[rows]

    def _replacing(self, step: str, columns: list[AnyColumn], old: str, new: str) -> str:
        added = {}
        for column in self.columns:
            value, is_changed = quoted(column.name), column in columns and column.kind is Kind.TEXT
            changed = f"replace(upper({value}), '{old}', '{new}')"
            added[f"fixed {column.name}"] = changed if is_changed else value
        return self.table.advice(step, added)

    def _points(self, texts: Texts) -> Floats:
        found, name = points_in(texts), self.columns[0].name
        if found.is_shape.any():
            raise self.not_points(f", such as {_value(texts, found.is_shape.argmax())}")
        srids = found.srids[found.srids != 0]
        if len(srids) and (srids != (usual := self.variant or srids[0])).any():
            other = ((found.srids != 0) & (found.srids != usual)).argmax()
            raise self.mixed_srids(f": {usual:.0f}, and that of {_value(texts, other)}")
        self._note_unreadable(texts, found.values[:, 0], name)
        # Those that say which is which have north first. The rest are as they were written.
        if self.metric.is_geographic:
            is_turned = ~found.is_ordered & names.has_longitude_first(name)
        else:
            is_turned = found.is_ordered
        return np.where(is_turned[:, None], found.values[:, ::-1], found.values)

    def _note_unreadable(self, texts: Texts, values: Floats, name: str) -> None:
        rows = np.flatnonzero(np.isnan(values) & (texts.lengths > 0))
        if len(rows) and not self.unreadable:
            self.unreadable = f'{_value(texts, rows[0])} in column "{name}"'
            self._is_unread_angle = not np.isnan(numbers_in(texts[rows[:1]], True).values[0])

    def reading_hint(self) -> str:
        if self._is_unread_angle and len(self.columns) == 2 and self.metric is EUCLIDEAN:
            return f"If they are degrees, pass {spelled(metric=HAVERSINE.name)}."
        return super().reading_hint()


def _value(texts: Texts, row: int | np.integer) -> str:
    return shown(texts[row : row + 1].tolist()[0].strip())
