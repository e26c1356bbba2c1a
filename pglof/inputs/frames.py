"""A pandas DataFrame as a table. pandas is never imported here: a frame brings it along."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pglof.engine.metrics import EUCLIDEAN
from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.scoring.diagnosis import Listener
from pglof.engine.texts.column import Texts
from pglof.inputs.points import Labels, coordinates_of, groups_of
from pglof.spec.errors import BAD_DATA, LofError
from pglof.tabular import times
from pglof.tabular.advice import Advice
from pglof.tabular.converting import Converter
from pglof.tabular.deciding import refuse_dimensions
from pglof.tabular.numbers import read_as_numbers
from pglof.tabular.reading import Form, Reading
from pglof.tabular.systems import System, angles_in
from pglof.tabular.tables import SAMPLE_ROWS, Kind, Table

# The SRID of a reference system that has no EPSG code.
_CUSTOM = -1


@dataclass(frozen=True)
class FrameColumn:
    name: str
    type: str
    kind: Kind
    place: int


def as_frame(points: object) -> Any:
    """A DataFrame, if the points are one or a Series, and otherwise None."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(points, pandas.Series):
        return points.to_frame()
    return points if pandas and isinstance(points, pandas.DataFrame) else None


class Frame(Table[FrameColumn]):
    def __init__(self, frame: Any, label: str) -> None:
        self.name, self.label, self.frame = "", label, frame
        self.columns = [
            FrameColumn(str(name), str(series.dtype), _kind_of(series), place)
            for place, (name, series) in enumerate(frame.items())
        ]

    @property
    def geometry(self) -> str | None:
        """The name of a GeoDataFrame's active geometry."""
        name = (
            getattr(type(self.frame), "active_geometry_name", None)
            and self.frame.active_geometry_name
        )
        return str(name) if name is not None and self.matching(str(name)) else None

    def sample(self, columns: Sequence[FrameColumn]) -> list[Texts]:
        return [_texts(self._series(column).dropna().head(SAMPLE_ROWS)) for column in columns]

    def system_of(self, column: FrameColumn) -> System:
        crs = self._series(column).array.crs
        if crs is None:
            return System(0, None)
        return System(
            crs.to_epsg() or _CUSTOM, angles_in(crs.to_wkt()) if crs.is_geographic else None
        )

    def coordinates(self, reading: Reading[FrameColumn]) -> tuple[Floats, Advice]:
        converter, every = Converter(reading), list(map(self._series, reading.columns))
        if reading.form is Form.ARRAY:
            return self._vectors(reading), converter.advice
        if reading.form is Form.X_AND_Y:
            return converter.matrix(_x_and_y(every[0], converter.advice)), converter.advice
        columns = [
            _floats(series) if column.kind is Kind.NUMBER else _texts(series)
            for column, series in zip(reading.columns, every, strict=True)
        ]
        return converter.matrix(columns), converter.advice

    def repetitive_texts(self, column: FrameColumn) -> Texts:
        """Only distinct values are printed. 7.0 is 7, as pandas makes floats of what has gaps."""
        codes, distinct = self._series(column).factorize()
        whole = (
            int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct.tolist()
        )
        return Texts.of([*map(_text, whole), None])[codes]

    def seconds(self, name: str, listener: Listener) -> Floats:
        """A column of times, with NaN where a row has none. Without a zone, a time is in UTC."""
        column, pandas = self.column(name, "time_column"), sys.modules["pandas"]
        series = self._series(column)
        if times.holds_numbers(self, column):
            numbers = self.coordinates(read_as_numbers(self, column))[0]
            return times.in_seconds(numbers.ravel(), column.name, listener)
        if column.kind is Kind.TEXT:
            series = series.astype("string")
            series = series.where(series.str.match(times.DATE, na=False))
        if series.dtype.kind != "m":
            series = pandas.to_datetime(series, utc=True, errors="coerce", format="mixed")
            series = series - pandas.Timestamp(0, tz="UTC").as_unit(series.dt.unit)
        return _floats(series.dt.total_seconds())

    def first_ranks(self, column: FrameColumn, count: int) -> Floats:
        """For the first rows, numbers that are in the order of their values, or NaN."""
        series = self._series(column).head(count)
        series = series if column.kind in (Kind.NUMBER, Kind.TIME) else series.astype("string")
        codes = series.factorize(sort=True)[0]
        return np.where(codes < 0, np.nan, codes)

    def groups(self, columns: Sequence[FrameColumn]) -> tuple[Index, Labels | None]:
        """As `groups_of`, which is given just one row of each group."""
        codes = np.zeros(len(self.frame), np.int64)
        for column in columns:
            own, distinct = self._series(column).factorize()
            _, firsts, codes = np.unique(codes * (len(distinct) + 1) + own, True, True)
        labels = [self._series(c).iloc[firsts].to_numpy(object, na_value=None) for c in columns]
        groups, numbers = groups_of(np.column_stack(labels), len(firsts))
        return groups[codes], numbers

    def _series(self, column: FrameColumn) -> Any:
        return self.frame.iloc[:, column.place]

    def _vectors(self, reading: Reading[FrameColumn]) -> Floats:
        column = reading.columns[0]
        series = self._series(column)
        known = np.flatnonzero(series.notna().to_numpy() & (series.map(np.size).to_numpy() > 0))
        try:
            values = coordinates_of(series.iloc[known].tolist(), EUCLIDEAN)
        except LofError as error:
            message = f'in column "{column.name}" of {self.label}, {error.message}'
            raise LofError(message, sqlstate=BAD_DATA) from None
        refuse_dimensions(values.shape[1], reading.metric)
        result = np.full((len(series), values.shape[1]), np.nan)
        result[known] = values
        return result


def _kind_of(series: Any) -> Kind:
    if series.dtype.name == "geometry":
        return Kind.SHAPE
    if series.dtype.kind in "iufb":
        return Kind.NUMBER
    if series.dtype.kind in "mM":
        return Kind.TIME
    if series.dtype.kind not in "OU":
        return Kind.OTHER
    # Finding the gaps of a whole column is slow, and its first rows nearly always tell.
    known = (part.dropna() for part in (series.head(SAMPLE_ROWS), series))
    first = next((part.iloc[0] for part in known if len(part)), None)
    if isinstance(first, dict):
        return Kind.JSON
    if isinstance(first, (list, np.ndarray)) or (isinstance(first, tuple) and len(first) != 2):
        kinds = {"f": Kind.VECTOR, "i": Kind.INTEGER_ARRAY, "u": Kind.INTEGER_ARRAY}
        is_flat = not any(map(np.ndim, first))
        return kinds.get(np.asarray(first).dtype.kind if is_flat else "", Kind.OTHER_ARRAY)
    return Kind.TEXT


def _floats(series: Any) -> Floats:
    values: Floats = series.to_numpy(float, na_value=np.nan, copy=True)
    return as_printed(values) if "float32" in series.dtype.name.lower() else values


def _texts(series: Any) -> Texts:
    values = series.astype(object).to_numpy(object, na_value=None).tolist()
    return Texts.of([x if x is None or type(x) is str else _text(x) for x in values])


def _text(value: object) -> str:
    if isinstance(value, dict):
        return json.dumps(value, default=str)
    return f"({', '.join(map(str, value))})" if isinstance(value, tuple) else str(value)


def _x_and_y(series: Any, advice: Advice) -> list[Floats]:
    import shapely

    shapes = np.array(series.array)
    shapes[shapely.is_empty(shapes)] = None
    if len(others := np.flatnonzero(shapely.get_type_id(shapes) > 0)):
        raise advice.not_points(f"a {shapes[others[0]].geom_type}")
    return [shapely.get_x(shapes), shapely.get_y(shapes)]
