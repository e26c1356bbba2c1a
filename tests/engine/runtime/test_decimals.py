"""A float32 of any size becomes the decimal that PostgreSQL prints, in compiled code."""

import sys

import numpy as np
import psycopg
import pytest

from pglof.engine.runtime.decimals import as_printed
from pglof.engine.runtime.resources import Resources, using


def with_adjacent_floats(values):
    bits = np.float32(values).view(np.uint32)
    return (bits[:, None] + np.arange(-2, 3)).astype(np.uint32).view(np.float32).ravel()


def test_every_kind_of_float_is_read_as_postgresql_prints_it(empty_dsn):
    rng = np.random.default_rng(0)
    short = rng.integers(1, 1000, 10_000) * 10.0 ** rng.integers(-45, 36, 10_000)
    kinds = [
        rng.integers(1 << 32, size=100_000, dtype=np.uint32).view(np.float32),
        # The smallest have few digits.
        np.arange(3000, dtype=np.uint32).view(np.float32),
        # Here two decimals are often equally near, or one lies halfway to the next float.
        np.float32(2 ** rng.uniform(18, 36, 50_000)),
        with_adjacent_floats(short),
        with_adjacent_floats(2.0 ** np.arange(-149, 128)),
        with_adjacent_floats(10.0 ** np.arange(-45, 39)),
        # The first is so near to halfway between two floats that a float64 cannot tell the side.
        with_adjacent_floats([7.038531e-26, np.finfo(np.float32).max]),
    ]
    singles = np.concatenate(kinds)
    values = singles[~np.isnan(singles)].astype(float)
    values = np.concatenate([values, -values])
    with psycopg.connect(empty_dsn) as db:
        query = "SELECT %b::float8[]::float4[]::text[]::float8[]"
        (printed,) = db.execute(query, [values.tolist()], binary=True).fetchone()
    np.testing.assert_array_equal(as_printed(values).view(int), np.array(printed).view(int))


def test_what_is_no_float32_number_is_left_alone():
    values = np.array([np.nan, np.inf, -np.inf, -1.2345678912345e308])
    np.testing.assert_array_equal(as_printed(values.copy()), values)


@pytest.mark.parametrize("size", [1e-42, 1e-20, 1, 5e6, 1e12, 1e38])
def test_no_python_runs_for_each_value(size):
    values = np.float32(np.random.default_rng(0).uniform(1, 2, 10_000) * size)
    as_printed(values[:1])
    events = []
    sys.setprofile(lambda *event: events.append(event))
    try:
        as_printed(values)
    finally:
        sys.setprofile(None)
    assert len(events) < 100


def test_a_long_column_can_be_cancelled():
    def cancel():
        raise InterruptedError

    with using(Resources(checkpoint=cancel, checked_at=-np.inf)), pytest.raises(InterruptedError):
        as_printed(np.full(100_000, 1e12, np.float32))
