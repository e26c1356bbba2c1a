"""Stored values that a view's owner has edited give a clean error, and never derail a kernel."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pytest

from pglof.engine.analysis import explanation
from pglof.engine.metrics import EUCLIDEAN, HAVERSINE
from pglof.engine.pipeline import Dataset, fit
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.scoring import baseline
from pglof.engine.scoring.ranking import largest
from pglof.engine.search.neighbors import nearest_unsorted
from pglof.engine.search.tree import plant
from pglof.engine.settings import Settings
from pglof.engine.tiles import rings
from pglof.engine.tiles.cutting import TiledModel
from pglof.engine.tiles.directory import BOXES, ID, OUTLIERS, ROWS, SLOTS, Directory
from pglof.engine.tiles.packing import SLOT_BITS, Part, encode
from pglof.engine.tiles.tile_cache import Tiles, Window
from pglof.engine.tiles.tile_search import TileBaseline
from pglof.spec.options import Options

POINTS = np.random.default_rng(0).random((400, 2))
GROUPS = np.arange(400, dtype=np.int32) % 2
BAD_GROUPS = [-1, 2, 2**31 - 1, -(2**31)]


@dataclass
class Stored:
    """What the tables of a tracked view hold, for a test to edit."""

    fitted: baseline.Fitted
    entries: np.ndarray
    groups: np.ndarray
    parts: dict
    addresses: np.ndarray

    def tiles(self):
        def read(ids, parts):
            return [(tile, int(p), self.parts[tile, p]) for tile in ids.tolist() for p in parts]

        return Tiles(self.fitted, Directory(self.entries, self.groups), read)

    def fill(self, part, value):
        for key, data in self.parts.items():
            if key[1] == part:
                self.parts[key] = encode(np.full(len(data) // 8, value))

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
    tiled = TiledModel(model, 16)
    parts = {(tile, part): data for tile, part, data in tiled.parts()}
    return Stored(model.fitted, tiled.entries, tiled.groups, parts, tiled.addresses)


def test_undamaged_values_pass_every_check():
    stored = store()
    assert np.isfinite(stored.predict().lof).all()
    assert all(np.isfinite(each.lof) for each in stored.explain())
    assert len(stored.refresh().moved_from)


@pytest.mark.parametrize("group", BAD_GROUPS)
def test_a_tile_of_an_unknown_group_is_refused(group):
    stored = store()
    stored.groups[3] = group
    with pytest.raises(DamagedError):
        stored.tiles()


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


@pytest.mark.parametrize(
    ("column", "value"),
    [(ID, -1), (ID, 0), (ID, 2**40), (ID, np.nan), (SLOTS, 0), (SLOTS, 1 << SLOT_BITS)]
    + [(column, value) for column in (ROWS, OUTLIERS) for value in (-1, np.inf)],
)
def test_an_impossible_directory_entry_is_refused(column, value):
    stored = store()
    stored.entries[3, column] = value
    with pytest.raises(DamagedError):
        stored.tiles()


@pytest.mark.parametrize("ids", [[2, 1], [1, 1], [999, 1], [1, 999], [-1]])
def test_a_window_takes_only_known_tiles_in_order(ids):
    with pytest.raises(DamagedError):
        Window(store().tiles().directory, np.array(ids))


@pytest.mark.parametrize("address", [-2, -(2**63), 2**63 - 1, 999 << SLOT_BITS, 999])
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
    ("part", "value"),
    [(Part.COPIES, -1), (Part.COPIES, 2**62), (Part.K_DISTANCE, -1.0), (Part.LRD, -1.0)],
)
@pytest.mark.parametrize("call", [Stored.predict, Stored.explain, Stored.refresh])
def test_impossible_copies_and_stages_are_refused(call, part, value):
    stored = store()
    stored.fill(part, value)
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
    stored.entries[:, BOXES:] = rng.permutation(stored.entries[:, BOXES:])
    assert (stored.predict(points, GROUPS[:70]).k_distance >= truth.k_distance).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("rounds", [150, pytest.param(5000, marks=pytest.mark.soak)])
def test_any_edited_word_gives_an_answer_or_a_clean_error(rounds):
    rng = np.random.default_rng(0)
    floats = np.array([np.nan, np.inf, -np.inf, -1, 0.5, 3, 1e152, 1e300]).view(np.int64)
    words = [*floats.tolist(), 0, 1, -1, 5, 1 << 16, 1 << 40, 2**63 - 1]
    choices = [{"metric": "haversine"}, {"duplicates": "keep", "k_max": 6, "contamination": 0.1}]
    for turn in range(rounds):
        stored, part, word = store(**choices[turn % 2]), rng.integers(8), rng.choice(words)
        share = rng.choice([0.01, 0.2, 1])
        if not part:
            boxes = stored.entries.view(np.int64)[:, BOXES:]
            boxes[rng.random(boxes.shape) < share] = word
        for key in [key for key in stored.parts if key[1] == part]:
            values = np.frombuffer(stored.parts[key], ">i8").copy()
            values[rng.random(len(values)) < share] = word
            stored.parts[key] = values.tobytes()
        for call in (stored.predict, stored.explain, stored.refresh):
            with suppress(DamagedError):
                call()
