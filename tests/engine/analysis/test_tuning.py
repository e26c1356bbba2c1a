import numpy as np
import pytest
from scipy.stats import nct

import pglof
from pglof import LofError, LofWarning
from tests import oracle


def sample(count, seed=0):
    rng = np.random.default_rng(seed)
    return np.vstack([rng.normal(size=(count - 6, 2)), rng.uniform(-9, 9, (6, 2))])


@pytest.mark.parametrize("seed", range(3))
def test_tuning_follows_its_definition(seed):
    points, ks, shares = np.round(sample(150, seed), 1), [3, 4, 9], [0.02, 0.04, 0.2]
    logs = np.array([np.sort(np.log(oracle.lof(points, k).lof))[::-1] for k in ks])
    expected = []
    for share in shares:
        m = round(share * 150)
        gap = logs[:, :m].mean(axis=1) - logs[:, m : 2 * m].mean(axis=1)
        variance = logs[:, :m].var(axis=1, ddof=1) + logs[:, m : 2 * m].var(axis=1, ddof=1)
        t, centre = gap / np.sqrt(variance / m), gap.mean() / np.sqrt(variance.mean() / m)
        expected.append((share, ks[t.argmax()], t.max(), nct.cdf(t.max(), 2 * m - 2, centre)))
    found = pglof.tune(points, ks, shares)
    np.testing.assert_allclose([entry[:4] for entry in found], expected, 1e-8)
    best = np.argmax([entry[3] for entry in expected])
    assert [entry.is_best for entry in found] == [at == best for at in range(3)]


def test_default_grids_shrink_to_fit_a_small_table():
    with pytest.warns(LofWarning) as caught:
        found = pglof.tune(sample(30))
    assert [entry.contamination for entry in found] == [0.07, 0.08, 0.09, 0.1]
    assert "k is tried from 10 to 29" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore::pglof.LofWarning")
@pytest.mark.parametrize(
    ("points", "arguments", "message"),
    [
        (sample(9), {}, "needs at least 11"),
        (sample(15), {}, "too few for a contamination"),
        (sample(30), {"ks": [5, 40]}, "k = 40 needs"),
        (sample(99), {"ks": []}, "flat list"),
        (sample(99), {"ks": range(1, 300)}, "limit of 200"),
        (sample(99), {"contaminations": [0.7]}, "at most 0.5"),
        (sample(99), {"threshold": 3}, "threshold cannot be used with tuning"),
        (np.vstack([sample(99), np.zeros((60, 2))]), {"duplicates": "keep"}, "distinct.*collapse"),
    ],
)
def test_what_cannot_be_tuned_says_why(points, arguments, message):
    with pytest.raises(LofError, match=message):
        pglof.tune(points, **arguments)
