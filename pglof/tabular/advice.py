"""Errors and hints about a table's values, each with a way to mend them."""

from __future__ import annotations

from typing import Any

from pglof.engine.metrics import HAVERSINE
from pglof.engine.scoring.diagnosis import Advisor
from pglof.spec.errors import BAD_DATA, LofError
from pglof.spec.quoting import quoted
from pglof.spec.wording import spelled
from pglof.tabular.names import Axis
from pglof.tabular.reading import Form, Reading
from pglof.tabular.tables import Kind


class Advice(Advisor):
    def __init__(self, reading: Reading[Any]) -> None:
        self._reading, self._table, self._columns = reading, reading.table, reading.columns
        # Whether the value that is `unreadable` could be read as an angle.
        self.is_unread_angle = False

    def holder(self, axis: int) -> str:
        return f'"{self._columns[min(axis, len(self._columns) - 1)].name}"'

    def swapping(self, step: str) -> str:
        reading = self._reading
        first, last = (quoted(column.name) for column in (self._columns[0], self._columns[-1]))
        if reading.first_of_bare:
            name = "lat_then_lon" if reading.first_of_bare is Axis.EAST else "lon_then_lat"
            return self._table.advice(step, {name: first})
        if reading.system:
            return self._table.advice(step, {"flipped": self._changed("ST_FlipCoordinates({})")})
        if reading.form is Form.COLUMNS:
            return self._table.advice(step, {"fixed_lat": last, "fixed_lon": first})
        return super().swapping(step)

    def dividing(self, step: str, power: int) -> str:
        if self._reading.form is not Form.COLUMNS:
            return super().dividing(step, power)
        north, east = (quoted(column.name) for column in self._columns)
        return self._table.advice(step, {f"lat_e{power}": north, f"lon_e{power}": east})

    def reading_hint(self) -> str:
        if self.is_unread_angle and len(self._columns) == 2:
            return f"If they are degrees, pass {spelled(metric=HAVERSINE.name)}."
        return super().reading_hint()

    def not_points(self, example: str) -> LofError:
        return LofError(
            f"{self._subject(0)} holds shapes that are not points, such as {example}",
            self._table.advice("Score their centres", {"centre": self._changed("ST_Centroid({})")}),
            BAD_DATA,
        )

    def mixed_srids(self, example: str, usual: int) -> LofError:
        added = {"in_degrees": self._changed("ST_Transform({}, 4326)")}
        return LofError(
            f"{self._subject(0)} mixes SRIDs, such as {example} beside {usual}",
            self._table.advice("Transform them", added),
            BAD_DATA,
        )

    def other_axis(self, at: int, value: str) -> LofError:
        taken = "longitude" if at else "latitude"
        message = f"{self._subject(at)} is taken as {taken}, but holds {value}"
        return LofError(message, self.swapping("Swap the two"), BAD_DATA)

    def doubtful_comma(self, at: int, value: str) -> LofError:
        return LofError(
            f"the comma of {value} in column {self.holder(at)} could mark thousands or decimals",
            self._replacing("If it marks thousands, remove it", self._columns, ",", ""),
            BAD_DATA,
        )

    def doubtful_o(self, at: int, value: str) -> LofError:
        return LofError(
            f"the O of {value} in column {self.holder(at)} could mean east or west",
            self._replacing("If it means west, write W", [self._columns[at]], "O", "W"),
            BAD_DATA,
        )

    def _subject(self, at: int) -> str:
        return f"column {self.holder(at)} of {self._table.label}"

    def _changed(self, template: str) -> str:
        """SQL that applies a function of PostGIS to the column. A text stays a text."""
        name = quoted(self._columns[0].name)
        if self._columns[0].kind is Kind.SHAPE:
            return template.format(f"{name}::geometry")
        return f"ST_AsEWKT({template.format(f'{name}::text::geometry')})"

    def _replacing(self, step: str, columns: list[Any], old: str, new: str) -> str:
        added = {}
        for column in self._columns:
            value, is_changed = quoted(column.name), column in columns and column.kind is Kind.TEXT
            changed = f"replace(upper({value}), '{old}', '{new}')"
            added[f"fixed {column.name}"] = changed if is_changed else value
        return self._table.advice(step, added)
