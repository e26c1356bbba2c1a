import numpy as np
import pandas as pd
import pytest

import pglof
from pglof import LofError
from tests import oracle, shapes

pytestmark = pytest.mark.filterwarnings("ignore::pglof.LofWarning")


def scenario(seed, count=150):
    rng = np.random.default_rng(seed)
    options = shapes.value_options(rng)
    points = shapes.table(rng, count, options["metric"])
    if rng.random() < 0.3:
        # Piles this high are searched by rank, rather than compared number by number.
        points[rng.random(count) < 0.5] = points[:2].mean(axis=0)
    if rng.random() < 0.3:
        labels = rng.choice(np.array(["a", "b", None, "c"]), count, p=[0.5, 0.3, 0.18, 0.02])
        options["partition_by"] = labels.tolist()
    return rng, points, shapes.values(rng, count), options


@pytest.mark.parametrize("seed", range(70))
def test_scores_equal_the_oracle(seed):
    _, points, values, options = scenario(seed)
    expected = oracle.value_scores(points, values, **options)
    oracle.assert_agree(pglof.lof(points, values=values, **options), expected)


@pytest.mark.parametrize("seed", range(100, 130))
def test_new_rows_equal_the_oracle(seed):
    _, points, values, options = scenario(seed, 180)
    points[150:160], values[-3:] = points[:10], (0, -5, 77)
    expected = oracle.value_scores(points, values, **options, first_new=150)
    labels = options.pop("partition_by", None)
    result = pglof.lof(
        points[:150], values=values[:150], partition_by=labels and labels[:150], **options
    )
    oracle.assert_agree(
        result.predict(points[150:], labels and labels[150:], values[150:]), expected
    )


@pytest.mark.parametrize("seed", range(200, 215))
def test_row_order_changes_no_bit(seed):
    rng, points, values, options = scenario(seed)
    order, first = rng.permutation(len(points)), pglof.lof(points, values=values, **options)
    if "partition_by" in options:
        options["partition_by"] = [options["partition_by"][row] for row in order]
    second = pglof.lof(points[order], values=values[order], **options)
    np.testing.assert_array_equal(first.lof[order], second.lof)


def test_the_score_of_a_small_table_worked_by_hand():
    # The neighbours' medians are 1.5, 1, 4.5, 1 and 5. The residuals' mean is 3.2.
    result = pglof.lof([0, 1, 2, 3, 4], 2, values=[0, 1, 2, 8, 0])
    expected = np.array([1.5, 0, 2.5, 7, 5]) / ((np.array([1.25, 2, 3.5, 3.75, 4.75]) + 3.2) / 2)
    np.testing.assert_allclose(result.lof, expected)
    assert np.isnan(result.lrd).all()


@pytest.mark.parametrize("unit", [1e-120, 1, -1, 1e140])
def test_units_change_no_score(unit):
    rng = np.random.default_rng(0)
    points, values = rng.random((300, 2)), rng.normal(size=300)
    expected = pglof.lof(points, values=values).lof
    np.testing.assert_allclose(pglof.lof(points, values=values * unit).lof, expected, 1e-9, 1e-12)


def test_a_constant_scores_zero_and_a_new_value_against_it_is_finite():
    points = np.random.default_rng(0).random((100, 2))
    result = pglof.lof(points, values=np.full(100, 7))
    assert not result.lof.any()
    assert result.predict(points[:2], values=[7, 8]).lof.tolist() == [0, pytest.approx(202)]


def test_a_hundred_thousand_rows_at_one_location_have_finite_scores():
    rng = np.random.default_rng(0)
    points = np.vstack([np.zeros((100_000, 2)), rng.normal(size=(2000, 2))])
    values = rng.normal(size=len(points))
    values[5] = 40
    result = pglof.lof(points, values=values)
    assert np.isfinite(result.lof).all() and result.lof.argmax() == 5
    near = rng.normal(size=(5000, 2)) / 100
    assert np.isfinite(result.predict(near, values=values[:5000]).lof).all()


def test_prices_wrong_by_a_factor_stand_out_where_the_level_varies():
    rng = np.random.default_rng(0)
    points = rng.random((5000, 2))
    prices = np.exp(12 + 3 * points[:, 0] + rng.normal(size=5000) * 0.2)
    prices[:50] *= rng.choice([5, 0.2], 50)
    assert set(np.argsort(-pglof.lof(points, values=prices).lof)[:50]) == set(range(50))


def test_a_frame_names_its_column_and_its_explanation_gives_the_median():
    frame = pd.DataFrame(
        {"a": range(9), "b": 0, "Price": [10.0, 20, 30, 40, 2.4e6, 50, 60, 70, None]}
    )
    result = pglof.lof(frame, 4, value_column="price")
    found = result.explain(4)
    assert found.summary.endswith("its price is 2,400,000; its 4 neighbours' median is 45.")
    assert found.lof == result.lof[4] and found.contributions is None
    assert [each["value"] for each in found.neighbors] == [40, 50, 30, 60]
    assert [each["lof"] for each in found.neighbors] == result.lof[[3, 5, 2, 6]].tolist()
    assert result.explain(8).summary == "This row has no score: its value is missing."
    assert result.predict(frame).is_outlier[4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": [1] * 9, "method": "lof"}, "method cannot be used with value_column"),
        ({"values": [1] * 9, "k": 2, "k_max": 3}, "k_max cannot be used with value_column"),
        ({"values": [1] * 8}, "a number for each of the 9 points"),
        ({"values": [np.nan] * 9}, "9 with no usable number"),
        ({"value_column": "price"}, "Pass a number for each, as values"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(LofError, match=message):
        pglof.lof(np.arange(9.0), **options)
