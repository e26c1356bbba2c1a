"""Stored values that a view's owner has edited give a clean error, and never derail a kernel."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from pglof.engine.analysis import explanation
from pglof.engine.metrics import EUCLIDEAN, HAVERSINE
from pglof.engine.pipeline import Dataset, fit
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.runs import Runs
from pglof.engine.scoring import baseline
from pglof.engine.scoring.ranking import largest
from pglof.engine.search.neighbors import nearest_unsorted
from pglof.engine.search.tree import plant
from pglof.engine.settings import Settings
from pglof.engine.tiles import rings
from pglof.engine.tiles.addresses import SLOT_BITS
from pglof.engine.tiles.cutting import addresses_for
from pglof.engine.tiles.packing import packed, unpacked
from pglof.engine.tiles.tile_search import TileBaseline
from pglof.spec.options import Options
from tests.support.tiles import StoredTiles

POINTS = np.random.default_rng(0).random((400, 2))
GROUPS = np.arange(400, dtype=np.int32) % 2
BAD_GROUPS = [-1, 2, 2**31 - 1, -(2**31)]


def as_bytes(numbers):
    return packed(Runs(np.array(numbers, np.int64), np.array([len(numbers)]))).values


def as_numbers(data):
    return unpacked(Runs(data, np.array([len(data)]))).values


class Stored(StoredTiles):
    """What the tables of a tracked view hold, for a test to edit."""

    def __init__(self, model):
        self.addresses = addresses_for(model.layout, 16)
        super().__init__(model, self.addresses)

    def tiles(self):
        return self.open()

    def edit(self, name, change):
        for row in (*self.rows.values(), *self.pages.values()):
            if name in row:
                row[name] = change(row[name])

    def predict(self, points=POINTS[:20] + 0.01, groups=GROUPS[:20]):
        return baseline.predict(TileBaseline(self.tiles()), points, groups)[0]

    def explain(self, points=POINTS[:4], groups=GROUPS[:4]):
        return explanation.explain(TileBaseline(self.tiles()), points, groups)

    def refresh(self, removed=None, next_tile=1000):
        """Remove some rows, and add so many in one spot that their tile is cut anew."""
        removed = self.addresses[::50] if removed is None else np.array(removed, np.int64)
        points = self.fitted.settings.metric.embed(POINTS[:80] / 100)[0]
        return rings.apply(self.tiles(), removed, points, GROUPS[:80], lambda: next_tile, 16)


def store(**options):
    model = fit(Dataset("points", POINTS, GROUPS, 2), Settings.of(Options(**{"k": 4, **options})))
    return Stored(model)


def test_undamaged_values_pass_every_check():
    stored = store()
    assert np.isfinite(stored.predict().lof).all()
    assert all(np.isfinite(each.lof) for each in stored.explain())
    assert len(stored.refresh().moved_from)


@pytest.mark.parametrize("group", BAD_GROUPS)
@pytest.mark.parametrize("table", ["rows", "pages"])
def test_a_tile_or_a_page_of_an_unknown_group_is_refused(group, table):
    stored = store()
    for row in getattr(stored, table).values():
        row["group"] = group
    with pytest.raises(DamagedError):
        stored.predict()


@pytest.mark.parametrize("group", BAD_GROUPS)
@pytest.mark.parametrize("options", [{}, {"scale": "minmax"}])
def test_a_stored_row_of_an_unknown_group_is_refused(options, group):
    with pytest.raises(DamagedError):
        store(**options).explain(POINTS[:1], np.array([group], np.int32))


@pytest.mark.parametrize("group", BAD_GROUPS)
def test_a_forest_takes_no_point_or_query_of_an_unknown_group(group):
    everyone, bad = np.arange(400, dtype=np.int32), np.full(400, group, np.int32)
    with pytest.raises(DamagedError):
        plant(POINTS, everyone, bad, 2)
    with pytest.raises(DamagedError):
        nearest_unsorted(
            plant(POINTS, everyone, GROUPS, 2), POINTS, bad, np.ones(400), 1, EUCLIDEAN
        )


@pytest.mark.parametrize("width", [1, 3, 50])
@pytest.mark.parametrize("options", [{}, {"components": 1}])
def test_a_stored_row_of_another_length_is_refused(options, width):
    with pytest.raises(DamagedError):
        store(**options).explain(np.ones((4, width)))


@pytest.mark.parametrize("tile", [0, 999, 2**40])
def test_a_directory_that_lists_a_tile_twice_or_a_missing_one_is_refused(tile):
    stored = store()
    stored.edit("members", lambda data: as_bytes([*as_numbers(data)[:-1], tile]))
    with pytest.raises(DamagedError):
        stored.predict(POINTS, GROUPS)


COLUMNS = ["box", "members", "boxes", "points", "copies", "radii", "ends", "addresses", "entries"]
COLUMNS += ["k_distance", "lrd", "lof", "neighbors"]


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("kept", [0, 1, -1])
def test_a_column_that_was_cut_short_is_refused(name, kept):
    stored = store()
    stored.edit(name, lambda values: values[:kept])
    with pytest.raises(DamagedError):
        stored.refresh()


@pytest.mark.parametrize("width", [0, 8, 255])
def test_packed_numbers_of_an_impossible_width_are_refused(width):
    with pytest.raises(DamagedError):
        as_numbers(np.array([width, *[1] * 2040], np.uint8))


@pytest.mark.parametrize("address", [-2, -(2**63), 2**63 - 1, 999 << SLOT_BITS, 99])
def test_removing_a_row_from_nowhere_is_refused(address):
    with pytest.raises(DamagedError):
        store().refresh([address])


def test_removing_more_rows_than_a_location_has_is_refused():
    with pytest.raises(DamagedError):
        store().refresh([0, 0])


@pytest.mark.parametrize("next_tile", [-5, 0, 7, 2**31])
def test_a_new_tile_needs_an_unused_id(next_tile):
    with pytest.raises(DamagedError):
        store().refresh(next_tile=next_tile)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("copies", lambda data: as_bytes(as_numbers(data) << 50)),
        ("copies", lambda _: as_bytes([1] * 257)),
        ("points", lambda values: values * np.nan),
        ("k_distance", np.negative),
        ("lrd", np.negative),
    ],
)
@pytest.mark.parametrize("call", [Stored.predict, Stored.explain, Stored.refresh])
def test_impossible_copies_and_stages_are_refused(call, name, change):
    stored = store()
    stored.edit(name, change)
    with pytest.raises(DamagedError):
        call(stored)


def test_choosing_among_negative_scores_stays_within_the_row():
    by_k = np.full((50, 2), -1.0)
    assert largest(by_k, by_k, by_k).k_index.max() < 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("centre", np.inf), ("divisor", 0), ("divisor", np.nan), ("axes", 1e300), ("norms", -1)],
)
def test_an_impossible_fitted_model_is_refused(name, value):
    stored = store(scale="standard", components=2, method="loop")
    {**stored.fitted.space._asdict(), "norms": stored.fitted.norms}[name][1] = value
    with pytest.raises(DamagedError):
        stored.tiles()


@pytest.mark.parametrize("change", [{"ks": (4, 5)}, {"metric": HAVERSINE}])
@pytest.mark.parametrize("call", [Stored.predict, Stored.explain, Stored.refresh])
def test_options_that_change_the_shape_of_a_part_are_refused(call, change):
    stored = store()
    stored.fitted = stored.fitted._replace(settings=replace(stored.fitted.settings, **change))
    with pytest.raises(DamagedError):
        call(stored)


@pytest.mark.parametrize(
    "change", [{"ks": (1,)}, {"ks": (60,)}, {"duplicates": "keep"}, {"duplicates": "collapse"}]
)
def test_options_that_the_tiles_cannot_contradict_still_give_an_answer(change):
    stored = store()
    stored.fitted = stored.fitted._replace(settings=replace(stored.fitted.settings, **change))
    assert len(stored.predict().lof) == 20
    assert len(stored.explain()) == 4
    assert len(stored.refresh().added_at) == 80


@pytest.mark.parametrize("seed", range(5))
def test_a_search_ends_though_the_tiles_have_each_others_boxes(seed):
    stored, rng = store(), np.random.default_rng(seed)
    points = rng.random((70, 2))
    truth = stored.predict(points, GROUPS[:70])
    stored.edit("boxes", lambda values: rng.permutation(values.reshape(-1, 8)).reshape(-1))
    assert (stored.predict(points, GROUPS[:70]).k_distance >= truth.k_distance).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("rounds", [150, pytest.param(5000, marks=pytest.mark.soak)])
def test_any_edited_value_gives_an_answer_or_a_clean_error(rounds):
    rng = np.random.default_rng(0)
    floats = [np.nan, np.inf, -np.inf, -1, 0, 0.5, 3, 1e152, 1e300]
    choices = [{"metric": "haversine"}, {"duplicates": "keep", "k_max": 6, "contamination": 0.1}]
    for turn in range(rounds):
        stored, share = store(**choices[turn % 2]), rng.choice([0.01, 0.2, 1])
        number, byte = rng.choice(floats), rng.choice([0, 1, 2, 5, 127, 128, 255])

        def edited(values, share=share, number=number, byte=byte):
            values[rng.random(len(values)) < share] = number if values.dtype == float else byte
            return values

        stored.edit(rng.choice([*COLUMNS, "k_index", "k_distance_by_k", "lrd_by_k"]), edited)
        for call in (stored.predict, stored.explain, stored.refresh):
            with suppress(DamagedError):
                call()
