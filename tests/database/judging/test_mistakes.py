"""With no arguments, just the wrong rows fail: in groups, in piles and in small tables too."""

import numpy as np
import pytest

GRID = np.array([(40 + i / 100, -75 + j / 100) for i in range(20) for j in range(20)])
NOISE = np.random.default_rng(0).uniform(-1, 1, (25, 2))


def some(count):
    return GRID[np.random.default_rng(count).permutation(len(GRID))[:count]]


def problems(found):
    return {place: failure[0] for place, failure in found.items()}


@pytest.mark.parametrize("height", [100, 500, 25_000])
def test_a_remote_pile_fails_however_high_it_is(added, height):
    found = added(GRID, [(37.5, -81.5)] * height)
    assert problems(found) == dict.fromkeys(range(height), "outlier")


@pytest.mark.parametrize(
    ("count", "mistake", "name"),
    [
        (21, np.abs, "flip the sign of longitude"),
        (150, np.abs, "flip the sign of longitude"),
        (25, np.fliplr, "swap latitude and longitude"),
        (199, np.negative, "flip both signs"),
    ],
)
def test_any_number_of_rows_with_one_mistake_get_their_repair(added, count, mistake, name):
    right = some(count)
    found = added(GRID, mistake(right))
    assert problems(found) == dict.fromkeys(range(count), "misplaced")
    assert [found[place][2] for place in range(count)] == right.tolist()
    assert all(hint.startswith(name) for _, hint, _ in found.values())


def test_where_two_repairs_fit_the_one_that_mends_the_other_rows_comes_first(added):
    rng = np.random.default_rng(2)
    france, right = (rng.uniform((44, -2), (49, 7), (count, 2)) for count in (2000, 400))
    found = added(france, right * (-1, 1))
    assert sum("; or flip" in hint for _, hint, _ in found.values()) > 150
    assert sum(found[place][2] == right[place].tolist() for place in range(400)) >= 395


@pytest.mark.parametrize("rows", [some(25) * (1, 0), some(25) * (0, 1), NOISE])
def test_a_group_that_has_lost_a_coordinate_fails_with_no_repair(added, rows):
    found = added(GRID, rows)
    assert problems(found) == dict.fromkeys(range(25), "outlier")
    assert all(repair is None for _, _, repair in found.values())


def test_places_on_the_prime_meridian_pass(added):
    london = np.add(GRID, (11.4, 74.9)).round(2)
    assert not added(london, [(51.455, 0), (51.505, 0)])


def test_a_line_of_stations_out_of_a_dense_network_passes(added):
    assert not added(GRID, [(40.3 + step / 10, -75) for step in range(7)])


def test_the_last_station_fails_without_the_line(added):
    assert problems(added(GRID, [(40.9, -75)])) == {0: "outlier"}


@pytest.mark.parametrize("count", [8, 20])
@pytest.mark.parametrize("is_scattered", [False, True])
def test_a_small_table_fails_only_its_wrong_row(added, count, is_scattered):
    assert list(added(some(count) if is_scattered else GRID[:count], [(40, 75)])) == [0]


def test_rows_at_null_island_hide_no_others(added):
    coast = [(-8 + i / 10, -37 + j / 10) for i in range(10) for j in range(10)]
    found = problems(added([*coast, *[(0, 0)] * 300], [(-8.2, -3.2), (0, 0)]))
    assert (found.pop(0), found.pop(1)) == ("outlier", "null_island")
    assert list(found.values()) == ([] if added.has_baseline else ["null_island"] * 300)


def test_a_remote_location_that_the_baseline_holds_is_no_outlier(added):
    found = added([*GRID, (37.5, -81.5)], [(37.5, -81.5)])
    assert problems(found) == ({} if added.has_baseline else {-1: "outlier", 0: "outlier"})


def test_no_repair_is_named_on_a_world_wide_table(added):
    rng = np.random.default_rng(1)
    cities = rng.uniform((-60, -180), (70, 180), (40, 2))
    world = np.repeat(cities, 30, axis=0) + rng.normal(size=(1200, 2)) * 0.05
    [(problem, _, repair)] = added(world, [cities[0] * (-1, 1)]).values()
    assert (problem, repair) == ("outlier", None)


def test_a_small_group_beside_a_large_one_gets_its_repair(added):
    large = np.random.default_rng(3).uniform((45, 5), (55, 15), (40_000, 2))
    countries = ["DE"] * len(large) + ["US"] * 9
    found = added([*large, *some(8)], [(40.1, 74.9)], countries, ", partition_by => '{country}'")
    assert found[0][::2] == ("misplaced", [40.1, -74.9])


def test_one_update_applies_the_repairs(db):
    db.execute("CREATE TABLE sites (id serial, lat numeric, lon numeric)")
    rows = [*GRID, *np.abs(some(30)), *np.fliplr(some(9)), (37.5, -81.5)]
    db.cursor().executemany("INSERT INTO sites (lat, lon) VALUES (%s, %s)", np.array(rows).tolist())
    mended = db.execute(
        "UPDATE sites SET lat = c.repair[1], lon = c.repair[2] FROM lof_check('sites') AS c "
        "WHERE c.id = sites.id AND c.repair IS NOT NULL"
    )
    assert mended.rowcount == 39
    assert db.execute("SELECT id FROM lof_check('sites')").fetchall() == [(440,)]
