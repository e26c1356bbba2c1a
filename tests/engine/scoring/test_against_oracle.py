import numpy as np
import pytest

import pglof
from tests import oracle, shapes

pytestmark = pytest.mark.filterwarnings("ignore::pglof.LofWarning")


def scenario(seed):
    rng = np.random.default_rng(seed)
    options = shapes.options(rng)
    dimensions = int(rng.choice([3, 6] if options["metric"] == "cosine" else [1, 2, 3, 6]))
    points = shapes.table(rng, int(rng.integers(120, 200)), options["metric"], dimensions)
    if dimensions == 1 and options["metric"] == "euclidean":
        points[:12, 0] = np.arange(12) / 7
    if rng.random() < 0.3:
        options["partition_by"] = ["a"] * 60 + rng.choice(
            np.array(["a", "b", None, "c"]), len(points) - 60, p=[0.3, 0.4, 0.27, 0.03]
        ).tolist()
    return rng, points, options


@pytest.mark.parametrize("seed", range(120))
def test_scores_equal_the_oracle(seed):
    _, points, options = scenario(seed)
    oracle.assert_agree(pglof.lof(points, **options), oracle.lof(points, **options))


@pytest.mark.parametrize("seed", range(200, 250))
def test_new_points_equal_the_oracle(seed):
    rng, points, options = scenario(seed)
    new = np.vstack([points[:10], shapes.table(rng, 20, options["metric"], points.shape[1])])
    labels = None
    if "partition_by" in options:
        labels = rng.choice(np.array(["a", "b", None, "c", "unknown"]), 30).tolist()
    oracle.assert_agree(
        pglof.lof(points, **options).predict(new, labels),
        oracle.lof(points, **options, new=new, new_partition=labels),
    )


@pytest.mark.parametrize("seed", range(300, 330))
def test_row_order_changes_no_bit(seed):
    rng, points, options = scenario(seed)
    order = rng.permutation(len(points))
    first = pglof.lof(points, **options)
    if "partition_by" in options:
        options["partition_by"] = [options["partition_by"][row] for row in order]
    second = pglof.lof(points[order], **options)
    for name in ("lof", "k_distance", "lrd", "is_outlier"):
        np.testing.assert_array_equal(getattr(first, name)[order], getattr(second, name))


@pytest.mark.parametrize("seed", range(12))
def test_principal_components_equal_the_oracle(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(90, 5)) @ rng.normal(size=(5, 5)) * [1, 10, 100, 1, 0]
    points = np.vstack([points, points[:20], points[:5]])
    options = {
        "components": int(rng.integers(1, 5)),
        "scale": [None, "standard", "robust", "minmax"][seed % 4],
        "duplicates": ["distinct", "collapse", "keep"][seed % 3],
    }
    result, new = pglof.lof(points, 4, **options), np.vstack([points[:3], points[:6] * 1.1])
    oracle.assert_agree(result, oracle.lof(points, 4, **options))
    oracle.assert_agree(result.predict(new), oracle.lof(points, 4, **options, new=new))


def test_rows_that_a_projection_joins_share_a_location():
    along = np.repeat([0.0, 1, 3, 7, 15, 31], 2)
    across = np.tile([0.1, -0.1], 6)
    points = np.column_stack([along + across, along - across]) + 0.3
    result = pglof.lof(points, 2, components=1)
    np.testing.assert_allclose(result.lof, oracle.lof(along[:, None], 2).lof)
