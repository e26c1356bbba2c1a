"""Each intrinsic gives the same bits as its plain twin."""

from functools import cache

import numba
import numpy as np
import pytest

from pglof.engine.runtime import simd
from pglof.engine.runtime.simd import LANES, ROWS, STRIP
from pglof.engine.search.tree import LEAF
from tests.support import plain_simd

TRIALS = 300
# Ways to draw values that are not negative, as squared distances are.
DRAWS = {
    "distinct": lambda rng, size: rng.random(size),
    "tied": lambda rng, size: rng.integers(3, size=size).astype(float),
    "zero": lambda rng, size: np.zeros(size),
    "extreme": lambda rng, size: rng.choice([0, 5e-324, 1e-160, 1, 1e200, np.inf], size),
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


@cache
def callable_from_python(module, name):
    """Intrinsics and steps can only be called from compiled code."""
    function = getattr(module, name)
    callers = {
        "lowest_bit": lambda a: function(a),
        "prefetch": lambda a, b: function(a, b),
        "multiply": lambda a, b, c, d, e, f, g: function(a, b, c, d, e, f, g),
    }
    return numba.njit(callers.get(name, lambda a, b, c, d, e, f: function(a, b, c, d, e, f)))


def agreed(name, *arguments):
    """Call both versions on copies. Returns their common result and the arrays as they end up."""
    outcomes = []
    for module in (simd, plain_simd):
        copies = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
        result = callable_from_python(module, name)(*copies)
        outcomes.append((result, [a for a in copies if isinstance(a, np.ndarray)]))
    (result, arrays), (plain_result, plain_arrays) = outcomes
    assert result == plain_result
    assert [a.tobytes() for a in arrays] == [a.tobytes() for a in plain_arrays]
    return result, arrays


def signed(rng, values):
    return values * rng.choice([-1, 1], values.shape)


def test_every_intrinsic_has_a_twin():
    intrinsics = {n for n, f in vars(simd).items() if isinstance(f, type(simd.sift))}
    assert intrinsics == {n for n, f in vars(plain_simd).items() if numba.extending.is_jitted(f)}


def test_lowest_bit_ignores_the_bits_above_it():
    rng = np.random.default_rng(0)
    for position in range(64):
        for above in (0, -1, *rng.integers(-(2**63), 2**63, 5)):
            mask = (np.int64(above) | 1) << position
            assert callable_from_python(simd, "lowest_bit")(mask) == position


def test_prefetch_changes_nothing():
    table = np.arange(100)
    for place in (0, 50, 99):
        result, [after] = agreed("prefetch", table, place)
        assert result is None
        assert np.array_equal(after, table)


@each_draw
def test_scan_leaf_equals_its_twin(draw):
    rng = np.random.default_rng(1)
    for _ in range(TRIALS):
        columns = signed(rng, draw(rng, (rng.choice([1, 2, 3, 7, 33]), LEAF + 9)))
        first = rng.integers(10)
        query = columns[:, rng.integers(LEAF + 9)].copy()
        buffers = np.full(LEAF, -1.0), np.full(LEAF, -1, np.int32)
        _, (*_, squares, _) = agreed("scan_leaf", columns, first, query, np.inf, *buffers)
        tie = squares[rng.integers(LEAF)]
        for limit in (0.0, tie, np.nextafter(tie, -1)):
            agreed("scan_leaf", columns, first, query, limit, *buffers)


def test_scan_leaf_marks_every_point_of_a_pile():
    buffers = np.empty(LEAF), np.empty(LEAF, np.int32)
    masks, _ = agreed("scan_leaf", np.ones((2, LEAF)), 0, np.ones(2), 0.0, *buffers)
    assert masks == (2**LEAF - 1, 2**LEAF - 1)


@each_draw
def test_sift_equals_its_twin_and_hands_back_what_it_evicts(draw):
    rng = np.random.default_rng(2)
    single_bits = [1 << lane for lane in range(LEAF)]
    for mask in [2**LEAF - 1] * 30 + single_bits + rng.integers(1, 2**LEAF, TRIALS).tolist():
        best = np.sort(draw(rng, 3 * LANES))
        best[rng.integers(len(best) + 1) :] = np.inf
        best_ids = np.arange(len(best), dtype=np.int32)
        squares, ids = draw(rng, LEAF), np.arange(100, 100 + LEAF, dtype=np.int32)
        at = LANES * rng.integers(3)
        _, after = agreed("sift", best, best_ids, at, squares, ids, mask)

        window, lanes = slice(at, at + LANES), [n for n in range(LEAF) if mask >> n & 1]
        values, names = np.r_[best[window], squares[lanes]], np.r_[best_ids[window], ids[lanes]]
        order = np.argsort(values, kind="stable")
        assert after[1][window].tolist() == names[order[:LANES]].tolist()
        evicted = zip(after[2][lanes], after[3][lanes], strict=True)
        assert sorted(evicted) == [(values[n], names[n]) for n in order[LANES:]]


def strip(rng, pairs):
    words = rng.integers(-2000, 2001, (pairs, STRIP, 2), np.int16)
    scales = rng.choice([0, 1e-3, 1, 1e9], STRIP)
    norms = (words.astype(float) ** 2).sum(axis=(0, 2)) * scales**2
    norms[rng.integers(STRIP)] = np.inf
    ceilings = rng.choice([-np.inf, 0, 1e3, 1e7, np.inf], STRIP, p=[0.6, 0.2, 0.1, 0.08, 0.02])
    return words.view(np.int32)[:, :, 0].copy(), np.array([scales, norms, ceilings], np.float32)


def test_multiply_equals_its_twin():
    rng, results = np.random.default_rng(3), set()
    for _ in range(TRIALS):
        pairs, first = rng.choice([1, 2, 7, 64]), ROWS * rng.integers(STRIP // ROWS)
        buffers = np.zeros((ROWS, STRIP), np.float32), np.zeros(ROWS, np.int64)
        results.add(agreed("multiply", *strip(rng, pairs), first, *strip(rng, pairs), *buffers)[0])
    assert len(results) > 20
