"""What a sample of a column's values looks like, where its name does not say enough."""

from __future__ import annotations

import numpy as np

from pglof.engine.runtime.kernels import Floats, Mask
from pglof.engine.texts.column import Texts
from pglof.tabular.values import numbers_in, points_in


def are_in_range(values: Floats) -> bool:
    """Whether most of the numbers could be degrees. It is true of no numbers."""
    known = values[~np.isnan(values)]
    return 2 * int(np.count_nonzero((known < -180) | (known > 360))) <= len(known)


def are_fine(values: Floats) -> bool:
    """Whether most of the numbers have more than two decimals, as places do and prices do not."""
    hundredths = 100 * values[np.isfinite(values)]
    return _mostly(np.abs(hundredths - np.round(hundredths)) > 1e-3)


def looks_like_degrees(sample: Texts) -> bool:
    values = numbers_in(sample, are_angles=True).values
    is_number = ~np.isnan(values[sample.lengths > 0])
    return _mostly(is_number) and are_in_range(values) and are_fine(values)


def holds_points(sample: Texts, is_named: bool) -> bool:
    """Unless its column was named, a bare pair of numbers counts only if it could be a place."""
    sample = sample[np.flatnonzero(sample.lengths > 0)]
    found = points_in(sample)
    # 40,1 is one number, and not two.
    is_pair = ~np.isnan(found.values[:, 0]) & np.isnan(numbers_in(sample, False).values)
    if not is_named:
        is_place = (np.abs(found.values) <= 360).all(axis=1)
        is_pair &= found.is_ordered | (
            is_place & (found.values != np.round(found.values)).any(axis=1)
        )
    return _mostly(is_pair | found.is_shape)


def _mostly(fits: Mask) -> bool:
    return 0 < len(fits) <= 2 * int(np.count_nonzero(fits))
