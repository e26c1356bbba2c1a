"""The check of tracks, through frames."""

import warnings

import numpy as np
import pandas as pd
import pytest

import pglof
from pglof import LofError, LofWarning
from tests import oracle, shapes

pytestmark = pytest.mark.filterwarnings("ignore:a step is a jump")
# Fifty times a fast step of `shapes.voyages`, in degrees.
FAR = 50 * 850 / 111_195


def voyages(seed=0, things=12, fixes=400, **options):
    columns = shapes.voyages(np.random.default_rng(seed), things, fixes, **options)
    return pd.DataFrame(dict(zip(("ship", "t", "lat", "lon"), columns, strict=True)))


def check(frame, **options):
    thing = "ship" if "ship" in frame else None
    return pglof.check(frame, **{"time_column": "t", "partition_by": thing, **options})


def line(offsets, seconds=10):
    """A walk along x, a unit at a time, with these offsets in y."""
    count = len(offsets)
    return pd.DataFrame({"t": np.arange(count) * seconds, "x": np.arange(count), "y": offsets})


@pytest.mark.parametrize("seed", range(120))
def test_the_jumps_are_the_fewest_fixes_that_leave_no_step_too_fast(seed):
    rng = np.random.default_rng(seed)
    count, metric = int(rng.integers(3, 13)), ["euclidean", "haversine"][seed % 2]
    times = np.cumsum(rng.choice([1, 2, 3, 12], count)).astype(float)
    points = np.cumsum(rng.normal(size=(count, 2)), axis=0) * 0.5
    wild = rng.random(count) < rng.choice([0.1, 0.35])
    points[wild] += rng.normal(size=(rng.choice([1, wild.sum()]), 2))[: wild.sum()] * 15
    points[:, 1] = (points[:, 1] + 359) % 360 - 180 if seed % 2 else points[:, 1]
    limit, least = 1e5 if seed % 2 else 1, np.sort(np.diff(times))[(count - 2) // 2]
    frame = pd.DataFrame({"t": times, "a": points[:, 0], "b": points[:, 1]}).sample(frac=1)
    found = check(frame, max_speed=limit, metric=metric, columns=["a", "b"])
    expected = oracle.jumps(points, times, metric, limit, least)
    if expected is not None and len(expected) <= 10:
        assert sorted(found.index) == expected and set(found.problem) <= {"jump"}
    else:
        assert len(found)


@pytest.mark.parametrize("seed", range(30))
def test_new_fixes_among_a_baselines_are_judged_as_the_oracle_does(seed):
    rng = np.random.default_rng(seed)
    frame, is_new = line(rng.random(12)), np.append(rng.random(7) < 0.3, [True] * 5)
    frame.loc[is_new & (rng.random(12) < 0.4), "y"] += rng.choice([15, 40, 500])
    found = check(frame[is_new], baseline=frame[~is_new], max_speed=1)
    trusted = np.flatnonzero(~is_new)
    assert sorted(found.index) == oracle.jumps(
        frame[["x", "y"]].to_numpy(), frame.t, "euclidean", 1, 10, trusted
    )


@pytest.mark.parametrize("length", [1, 2, 5, 10])
@pytest.mark.parametrize("first", [0, 1, 15, -1])
def test_a_run_of_up_to_ten_takes_no_good_fix_with_it(length, first):
    offsets, first = np.zeros(60), 60 - length if first < 0 else first
    offsets[first : first + length] = 1000
    expected = list(range(first, first + length))
    assert check(line(offsets)).index.tolist() == expected


@pytest.mark.parametrize("start", [(52, 4), (-10, 179.9), (88, 0)])
@pytest.mark.parametrize("is_stuck", [False, True])
def test_planted_runs_are_caught_and_clean_tracks_pass(start, is_stuck):
    frame, rng, planted = voyages(start=start), np.random.default_rng(1), []
    assert check(frame).empty
    for first in range(0, len(frame), 100):
        length = int(rng.integers(1, 6))
        first += 100 - length if first % 800 == 700 else 0
        rows = list(range(first, first + length))
        frame.loc[rows, "lat"] -= FAR
        if is_stuck:
            frame.loc[rows, ["lat", "lon"]] = frame.loc[first, ["lat", "lon"]].to_numpy()
        planted += rows
    found = set(check(frame.sample(frac=1, random_state=0)).index)
    assert len(found & set(planted)) >= 0.98 * len(planted)
    assert len(found - set(planted)) < len(found) / 20


def test_a_jump_has_its_distance_time_speed_and_place():
    frame = pd.DataFrame(
        {"t": [0, 60, 240, 300], "lat": 0.0, "lon": [179.99, 170, -179.99, -179.98]}
    )
    (row,) = check(frame, max_speed=30).itertuples()
    assert row.hint == "1,111 km from the fix 60 s earlier: 18,514 m/s"
    assert row.repair == pytest.approx((0, 179.995)) and np.isnan(row.lof)


def test_a_first_or_last_fix_has_no_repair():
    found = check(line([900, *[0] * 20, 70, *[0] * 20, 900]))
    assert found.repair.tolist() == [None, (21, 0), None]
    assert found.hint[0] == "900 from the fix 10 s later: 90 a second"


def test_a_track_that_stays_apart_fails_once_where_it_breaks():
    found = check(line([0] * 40 + [5000] * 40))
    assert found.index.tolist() == [40] and found.hint[40].endswith("and the track stays apart")


@pytest.mark.parametrize("count", [8, 20, 60])
def test_a_jump_does_not_set_the_limit_of_a_short_track(count):
    assert check(line(np.where(np.arange(count) == 3, 300, 0))).index.tolist() == [3]


def test_things_that_nearly_always_stand_still_may_still_travel():
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(6, 2000)) + (np.arange(2000) // 40 == 7) * 600
    frame = pd.DataFrame(
        {"ship": np.arange(6).repeat(2000), "t": np.tile(np.arange(2000) * 60, 6), "y": 0}
    ).assign(x=steps.cumsum(axis=1).ravel())
    frame.loc[5000, "y"] = 30_000
    assert check(frame).index.tolist() == [5000]


def test_a_long_run_of_scatter_does_not_raise_the_limit():
    frame = voyages()
    frame.loc[100:139, "lat"] += np.random.default_rng(0).uniform(-20, 20, 40)
    frame.loc[300, "lat"] += FAR
    found = set(check(frame).index)
    assert 300 in found and len(found & set(range(100, 140))) >= 30


def test_times_that_are_only_dates_fail_no_clean_fix():
    frame = voyages(fixes=3000)
    assert check(frame.assign(t=frame.t // 86_400 * 86_400)).empty


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: t.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda t: t.astype("datetime64[ms]"),
        lambda t: t - t.min(),
        lambda t: t.astype(str),
        lambda t: t.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda t: t.dt.strftime("%Y/%m/%d %H:%M:%S UTC"),
        lambda t: pd.Series(t.dt.to_pydatetime(), dtype=object),
        lambda t: t.astype("datetime64[ms]").astype("int64"),
        lambda t: t.astype("datetime64[s]").astype("int64").astype(str),
    ],
)
@pytest.mark.filterwarnings("ignore:.*read as milliseconds")
def test_every_spelling_of_time_gives_the_same_failures(spell):
    frame = voyages(things=2)
    frame.loc[50, "lat"] += FAR
    found = check(frame.assign(t=spell(pd.to_datetime(frame.t, unit="s"))), max_speed=80)
    assert found.hint.to_dict() == check(frame, max_speed=80).hint.to_dict() != {}


def test_rows_that_cannot_be_fixes_fail_and_hide_no_jump():
    frame = voyages(things=2)
    frame.loc[10, "t"], frame.loc[11, "lat"], frame.loc[12, "lat"] = np.nan, np.nan, 95
    frame.loc[13, ["lat", "lon"]], frame.loc[14, "lat"] = 0, 60
    found = check(frame)
    assert found.problem.tolist() == ["missing", "missing", "out_of_range", "null_island", "jump"]
    assert found.hint[10] == "its t is NULL, empty or unusable"
    assert check(frame, ignore=["missing"], accepted=frame.loc[[14]]).index.tolist() == [12, 13]


def test_a_baseline_is_each_things_history():
    frame = voyages()
    is_new = np.arange(len(frame)) % 400 == 399
    # A new fix jumps; so does the last one of another ship's history; and two ships are new.
    frame.loc[[399, 798], "lat"] += FAR
    frame.loc[[1199, 1599], ["ship", "lat"]] = [[77, 10], [78, -10]]
    assert check(frame[is_new]).empty
    assert check(frame[is_new], baseline=frame[~is_new]).index.tolist() == [399]


def test_a_check_says_when_rows_look_like_tracks():
    frame = voyages().sample(frac=1, random_state=0).astype({"ship": str})
    with pytest.warns(LofWarning, match=r"tracks.*time_column='t', partition_by=\['ship'\]"):
        pglof.check(frame)
    with pytest.warns(LofWarning, match=r"one track.*partition_by=\['ship'\]"):
        pglof.check(frame, time_column="t")
    with warnings.catch_warnings(action="error"):
        pglof.check(frame.assign(t=frame.t.to_numpy()[::-1]))
        pglof.check(frame.assign(t=5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 3}, "threshold cannot be used with time_column"),
        ({"regions": ["ship"]}, "regions cannot be used with time_column"),
        ({"value_column": "ship"}, "value_column cannot be used with time_column"),
        ({"metric": "cosine"}, "time_column is for places"),
        ({"max_speed": 0}, "max_speed must be a finite number over 0"),
        ({"max_speed": 3, "time_column": None}, "max_speed needs time_column"),
        ({"time_column": "when"}, '"when" in time_column does not exist'),
        ({"time_column": "day"}, 'holds texts such as "03/04/2024"'),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(LofError, match=message):
        check(voyages(things=1, fixes=30).assign(day="03/04/2024"), **options)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_the_shortest_tracks_pass(count):
    assert check(line([0.0] * count)).empty
