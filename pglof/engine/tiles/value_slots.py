"""Store the scores of values, which differ between the rows of one location.

Each distinct value at a location gets a slot, as if it were a location of its own. The slot of the
location's first row stands for the location in every list, and each list starts with its own
location. Only the views read these tiles: any change moves every score, and so is a rebuild.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pglof.engine.runtime.indexing import grouped, offsets, taken
from pglof.engine.runtime.kernels import Index, Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.runs import Runs, fill
from pglof.engine.scoring.model import Model
from pglof.engine.scoring.ranking import Scores
from pglof.engine.scoring.values import ValueModel
from pglof.engine.search.locations import find_locations
from pglof.engine.search.shortlist import Lists
from pglof.engine.search.tree import HI, LO


def by_value(model: ValueModel) -> Model:
    """A model with an entry for each slot. A slot's copies are all the rows at its location."""
    layout, near = model.layout, model.near
    found = find_locations(model.rows.values[:, None] + 0.0, layout.location, layout.location >= 0)
    order, bounds = grouped(layout.location[found.first_row], max(len(layout.copies), 1))
    rows = taken(found.first_row, order)
    homes, slots = layout.location[rows].astype(np.int64), np.full(len(rows) + 1, -1, np.int32)
    slots[order] = np.arange(len(rows), dtype=np.int32)
    need = 20 * len(near.lists.neighbor) + len(rows) * (150 + 8 * layout.forest.points.shape[1])
    resources().plan(need, "storing the score of each value")

    nodes = layout.forest.nodes.copy()
    nodes[:, [LO, HI]] = bounds[nodes[:, [LO, HI]]]
    points = taken(layout.forest.points, homes)
    forest = layout.forest._replace(points=points, bounds=bounds[layout.forest.bounds], nodes=nodes)
    groups, copies, size = layout.groups[homes], layout.copies[homes], layout.size[homes]
    location = taken(slots, found.of_row)
    layout = replace(
        layout, location=location, forest=forest, groups=groups, copies=copies, size=size
    )
    near = near._replace(lists=_with_own(near.lists, bounds).of(homes), size=size)
    lof, k_distance, lrd = (taken(column, rows) for column in model.rows.scores[:3])
    scores = Scores(lof, k_distance, lrd, np.zeros(len(rows), np.int32))
    return Model(
        layout, model.fitted, near, k_distance[:, None], lrd[:, None], scores, model.seconds
    )


def _with_own(lists: Lists, first_slots: Ints) -> Lists:
    """Each location's list with that location in front, and with slots in place of locations."""
    count, leads = len(lists.start), first_slots.astype(np.int32)
    starts = np.column_stack([-1 - np.arange(count), lists.start]).ravel()
    sizes = np.column_stack([np.ones(count, np.int64), lists.length]).ravel()
    neighbors, distances = (Runs(np.empty(sizes.sum(), kind), sizes) for kind in ("i4", "f8"))
    fill(neighbors, starts, taken(leads, lists.neighbor), leads)
    fill(distances, starts, lists.distance, np.zeros(count))
    lengths: Index = lists.length + np.int32(1)
    return Lists(offsets(lengths)[:-1], lengths, neighbors.values, distances.values, leads[:count])
