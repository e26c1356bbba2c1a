"""A table of places with one bad geocode."""

import numpy as np
import pytest

from tests.support.backends import connecting_by
from tests.support.tables import load


@pytest.fixture
def points():
    """300 places about Munich. The one with id 7 has its latitude's sign flipped."""
    points = np.random.default_rng(0).uniform((47, 10), (49, 13), (300, 2))
    points[6, 0] *= -1
    return points


@pytest.fixture
def sites(sandbox, db, points):
    """The table, for libraries whose own connections then reuse the sandbox's backends."""
    load(db, "sites", points, ["odd", "even"] * 150)
    with connecting_by(sandbox.connect):
        yield
