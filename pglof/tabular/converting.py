"""Turn the values of a table's columns into coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pglof.engine.runtime.kernels import Floats
from pglof.engine.runtime.resources import resources
from pglof.engine.texts.column import Texts
from pglof.tabular import names
from pglof.tabular.advice import Advice
from pglof.tabular.names import Axis
from pglof.tabular.reading import Form, Reading
from pglof.tabular.spellings import EAST_OR_WEST
from pglof.tabular.systems import Angles
from pglof.tabular.tables import shown
from pglof.tabular.values import Numbers, numbers_in, points_in

# The sign of an O, by the language of the column's name. English and French names leave it open.
_SIGNS_OF_O = {"lang": 1, "laeng": 1, "lengte": 1, "longitude": 0, "longitud": -1}


class Converter:
    """Its `advice` learns of the first value that cannot be read."""

    def __init__(self, reading: Reading[Any]) -> None:
        self._reading, self._on_globe = reading, reading.metric.is_geographic
        self.advice = Advice(reading)

    def matrix(self, columns: Sequence[Floats | Texts]) -> Floats:
        """A row for each row, with NaN for whatever is not a number. It takes no array."""
        reading = self._reading
        if reading.form is Form.SPELLED_POINT:
            assert isinstance(columns[0], Texts)
            return self._points(columns[0])
        if reading.form is Form.X_AND_Y and reading.axes[0] is Axis.NORTH:
            columns = columns[::-1]
        result = np.empty((len(columns[0]), len(columns)))
        for at, values in enumerate(columns):
            resources().check()
            if isinstance(values, Texts):
                result[:, at] = self._numbers(values, at)
            else:
                result[:, at] = self._in_degrees(values, at)
        angles = reading.system and reading.system.angles
        if self._on_globe and angles and angles != Angles():
            angles.convert(result)
        return result

    def _in_degrees(self, values: Floats, at: int) -> Floats:
        units = self._reading.per_degree[at] if self._reading.per_degree else 1
        if units == 1:
            return values
        degrees = values / units
        if units < 0 and self._reading.axes[at] is Axis.EAST:
            # Degrees west may run from 0 to 360.
            degrees[(degrees < -180) & (degrees >= -360)] += 360
        return degrees

    def _numbers(self, texts: Texts, at: int) -> Floats:
        found = numbers_in(texts, self._reading.are_degrees)
        self._note_unreadable(texts, found.values, at)
        # An angle is never in the thousands, so its comma is always a decimal one.
        if not self._on_globe and len(doubtful := found.doubtful_commas):
            raise self.advice.doubtful_comma(at, _value(texts, doubtful[0]))
        values = self._in_degrees(found.values, at)
        # A value's own hemisphere counts for more than its column's name.
        lettered = found.rows_where([bool(each.hemisphere) for each in found.readings])
        if len(lettered):
            self._refuse_other_axis(texts, found, at)
            values[lettered] = found.values[lettered]
            self._settle_o(texts, found, values, at)
        return values

    def _refuse_other_axis(self, texts: Texts, found: Numbers, at: int) -> None:
        """A few such values are mistakes for a check to find. If most are, the column is."""
        fitting = (None, self._reading.axes[at])
        rows = found.rows_where([each.axis not in fitting for each in found.readings])
        if self._on_globe and 2 * len(rows) > np.count_nonzero(~np.isnan(found.values)):
            raise self.advice.other_axis(at, _value(texts, rows[0]))

    def _settle_o(self, texts: Texts, found: Numbers, values: Floats, at: int) -> None:
        rows = found.rows_where([each.hemisphere == EAST_OR_WEST for each in found.readings])
        name = names.plain(self._reading.columns[at].name)
        sign = next((sign for word, sign in _SIGNS_OF_O.items() if word in name), 0)
        if len(rows) and not sign:
            raise self.advice.doubtful_o(at, _value(texts, rows[0]))
        if sign < 0:
            values[rows] = -np.abs(values[rows])

    def _points(self, texts: Texts) -> Floats:
        found, system = points_in(texts), self._reading.system
        if found.is_shape.any():
            raise self.advice.not_points(_value(texts, found.is_shape.argmax()))
        if len(rows := np.flatnonzero(found.srids)):
            usual = (system and system.srid) or found.srids[rows[0]]
            if len(others := rows[found.srids[rows] != usual]):
                raise self.advice.mixed_srids(f"that of {_value(texts, others[0])}", round(usual))
        self._note_unreadable(texts, found.values[:, 0], 0)
        # Those that say which is which have north first. The rest are as they were written.
        is_turned = found.is_ordered
        if self._on_globe:
            is_turned = ~found.is_ordered & (self._reading.first_of_bare is Axis.EAST)
        return np.where(is_turned[:, None], found.values[:, ::-1], found.values)

    def _note_unreadable(self, texts: Texts, values: Floats, at: int) -> None:
        rows, advice = np.flatnonzero(np.isnan(values) & (texts.lengths > 0)), self.advice
        if len(rows) and not advice.unreadable:
            advice.unreadable = f"{_value(texts, rows[0])} in column {advice.holder(at)}"
            advice.is_unread_angle = not np.isnan(numbers_in(texts[rows[:1]], True).values[0])


def _value(texts: Texts, row: int | np.integer) -> str:
    return shown(texts[row : row + 1].tolist()[0].strip())
