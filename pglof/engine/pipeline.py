"""The way from rows to scores: validate, fit and warn. Every interface goes through here."""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring import baseline, diagnosis
from pglof.engine.scoring.baseline import Baseline, RowScores
from pglof.engine.scoring.diagnosis import Advisor, Listener
from pglof.engine.scoring.layout import GroupSizes, Layout, lay_out
from pglof.engine.scoring.model import Model, bytes_per_row, model_of
from pglof.engine.scoring.values import ValueModel, score_values
from pglof.engine.search.shortlist import Lists
from pglof.engine.settings import Settings
from pglof.spec.errors import counted


class Dataset(NamedTuple):
    """Rows to score."""

    name: str  # As a message calls them.
    coordinates: Floats
    groups: Index  # Of each row, in range(group_count).
    group_count: int = 1
    is_partitioned: bool = False
    advisor: Advisor = Advisor()
    values: Floats | None = None  # Those of value_column.

    @classmethod
    def whole(cls, name: str, coordinates: Floats) -> Dataset:
        return cls(name, coordinates, np.zeros(len(coordinates), np.int32))


def fit(
    rows: Dataset,
    settings: Settings,
    listener: Listener | None = None,
    *,
    must_score: bool = True,
    warns: bool = True,
    lean: bool = False,
    lists: Lists | None = None,
) -> Model:
    """Score the rows, and tell the listener, if there is one, about any that get no score.

    With `must_score`, it is an error if the columns look wrong, or if no row can be scored. A check
    and a tracked view do without that: a check lists such rows, and a tracked table may yet grow.
    Without `warns`, the listener hears only of a k that is too large, and not of unscored rows.
    A `lean` model takes less memory, but cannot score new points. `lists` are from a fit of the
    same points at the same k.
    """
    started = time.perf_counter()
    layout = prepare(rows, settings, must_score)
    if must_score:
        diagnosis.refuse_too_few(layout.group_sizes, settings, rows.name, rows.is_partitioned)
    preparing = time.perf_counter() - started
    model = model_of(layout, settings, lean, lists)
    model.seconds[0] += preparing
    if rows.values is not None:
        model = score_values(model, rows.values)
    if listener is not None and not must_score:
        diagnosis.notice_misread(
            rows.coordinates, settings.metric, rows.name, rows.advisor, listener
        )
    if listener is not None and not warns:
        diagnosis.notice_small(
            layout.group_sizes, settings, rows.name, rows.is_partitioned, listener
        )
    elif listener is not None:
        causes = diagnosis.count_causes(layout.cause)
        tell(rows, causes, layout.group_sizes, settings, listener)
    return model


def prepare(rows: Dataset, settings: Settings, must_score: bool = True) -> Layout:
    """The first half of `fit`: validate the rows, set memory aside, and find their locations."""
    if must_score:
        diagnosis.refuse_swapped(rows.coordinates, settings.metric, rows.name, rows.advisor)
    count, dimensions = rows.coordinates.shape
    what = f"scoring {counted(count, 'row')} at k = {settings.ks[-1]}"
    resources().plan(count * bytes_per_row(dimensions, settings), what)
    layout = lay_out(rows.coordinates, rows.values, rows.groups, rows.group_count, settings)
    if must_score:
        diagnosis.refuse_unusable(layout, rows.name, rows.advisor)
    return layout


def tell(
    rows: Dataset, causes: Ints, sizes: GroupSizes, settings: Settings, listener: Listener
) -> None:
    """The last step of `fit`. It goes by the counts, so a build by regions need pass no rows."""
    diagnosis.warn_unscored_rows(causes, sizes, settings, rows.name, rows.advisor, listener)
    diagnosis.notice_small(sizes, settings, rows.name, rows.is_partitioned, listener)


def predict(trusted: Baseline, rows: Dataset, listener: Listener) -> RowScores:
    """Score rows as new points, and warn of any that get no score.

    The rows' groups are numbered as the baseline's are, with -1 for a group that it lacks.
    """
    if isinstance(trusted, ValueModel):
        assert rows.values is not None
        scores = trusted.compare(rows.coordinates, rows.values, rows.groups).scores
    else:
        scores = baseline.predict(trusted, rows.coordinates, rows.groups)[0]
    unscored = diagnosis.count_causes(scores.cause[np.isnan(scores.lof)])
    diagnosis.warn_unscored(len(rows.groups), unscored, rows.name, rows.advisor, listener)
    return scores
