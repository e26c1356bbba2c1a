"""The shared array idioms give what plain Python does."""

import numpy as np
import pytest

from pglof.engine.runtime.indexing import distinct, places_in


@pytest.mark.parametrize("spread", [3, 300, 2**50])
@pytest.mark.parametrize("count", [0, 1, 200])
def test_values_are_found_however_many_are_missing_between_them(spread, count):
    rng = np.random.default_rng(count)
    drawn = rng.integers(-spread, spread, count)
    known = distinct(drawn)
    assert known.tolist() == sorted(set(drawn.tolist()))
    places = {value: place for place, value in enumerate(known.tolist())}
    asked = np.concatenate([known, known + 1, known[::-1], rng.integers(-spread, spread, 300)])
    for values in (asked, rng.permutation(asked), np.array([-(2**63), 2**63 - 1])):
        assert places_in(known, values).tolist() == [places.get(v, -1) for v in values.tolist()]
