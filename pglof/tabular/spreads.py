"""Refuse columns of such different spreads that the widest would decide every distance."""

from __future__ import annotations

import numpy as np

from pglof.engine.metrics import EUCLIDEAN
from pglof.engine.runtime.kernels import Floats
from pglof.spec.errors import LofError
from pglof.spec.wording import spelled
from pglof.tabular.reading import Reading
from pglof.tabular.tables import AnyColumn

MOST_UNEVEN = 100
# The spreads are taken from about this many values in all.
SAMPLE_VALUES = 50_000


def refuse_uneven(reading: Reading[AnyColumn], coordinates: Floats) -> None:
    """A spread leaves out the twentieth at each end, so that no outlier can cause a refusal."""
    if not reading.compares_spreads:
        return
    rows = coordinates[:: 1 + coordinates.size // SAMPLE_VALUES]
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return
    low = np.quantile(rows, 0.05, axis=0, method="higher")
    spreads = np.maximum(np.quantile(rows, 0.95, axis=0, method="lower") - low, 0)
    # A column that seldom varies still has a unit. One that never does takes no part.
    least = np.where(spreads > 0, spreads, np.ptp(rows, axis=0))
    least[least == 0] = np.inf
    widest, narrowest = spreads.argmax(), least.argmin()
    if spreads[widest] >= MOST_UNEVEN * least[narrowest]:
        wide, narrow = (reading.columns[at].name for at in (widest, narrowest))
        raise LofError(
            f'column "{wide}" of {reading.table.label} would decide every distance: its spread is '
            f'{spreads[widest] / least[narrowest]:,.0f} times that of "{narrow}"',
            f"To weigh the columns alike, pass {spelled(scale='robust')}. "
            f"To keep their units, pass {spelled(metric=EUCLIDEAN.name)}.",
        )
