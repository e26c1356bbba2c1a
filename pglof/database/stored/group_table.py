"""Read and write the stored table `groups`: each group's id, label and fitted values."""

from __future__ import annotations

import math

import numpy as np

from pglof.database.source.groups import Labels, label_count, typed_labels
from pglof.database.stored.generation import Generation
from pglof.database.wire.fields import unnested
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.kernels import Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.runtime.runs import Runs
from pglof.engine.scoring.baseline import Fitted
from pglof.engine.scoring.space import Space
from pglof.engine.settings import Settings


def group_ids(stored: Generation, labels: Labels, add: bool = False) -> Ints:
    """The id of each label's group. A label that has none gets -1, or with `add` a new group."""
    if not (labels or add):
        return np.zeros(1, np.int64)
    ids = np.full(label_count(labels), -1)
    typed, parameters = typed_labels(stored.source.partition, labels)
    same = "".join(f" AND ARRAY[g.p{at}] = ARRAY[l.p{at}]" for at in range(1, len(labels) + 1))
    for row in stored.db.rows(
        f"SELECT l.place, g.group_id FROM {typed} AS l, LATERAL (SELECT group_id FROM "
        f"{stored.table('groups')} AS g WHERE true{same} LIMIT 1) AS g",
        *parameters,
    ):
        ids[row["place"]] = row["group_id"]
    if add and len(absent := np.flatnonzero(ids < 0)):
        ids[absent] = stored.next_id("groups", "group_id") + np.arange(len(absent))
        add_groups(stored, int(ids[absent[0]]), [texts[absent] for texts in labels])
    return ids


def add_groups(stored: Generation, first_id: int, labels: Labels) -> None:
    typed, parameters = typed_labels(stored.source.partition, labels)
    names = "".join(f", p{at}" for at in range(1, len(labels) + 1))
    stored.db.rows(
        f"INSERT INTO {stored.table('groups')} (group_id{names}) "
        f"SELECT place + {first_id}{names} FROM {typed} AS l",
        *parameters,
    )


def replace_groups(stored: Generation, labels: Labels) -> Ints:
    """Keep just the groups with these labels, and give their ids. A stored one keeps its id."""
    former = stored.ids("groups", "group_id")
    if not labels and former.tolist() == [0]:
        return former
    if not (labels and len(former)):
        stored.db.rows(f"DELETE FROM {stored.table('groups')}")
        add_groups(stored, 0, labels)
        return np.arange(label_count(labels))
    ids = group_ids(stored, labels, add=True)
    delete_groups(stored, np.setdiff1d(former, ids))
    return ids


def add_every_group(stored: Generation) -> None:
    """Number the source's groups in SQL, without reading its rows."""
    source = stored.source
    if not source.partition:
        add_groups(stored, 0, [])
        return
    names = ", ".join(f"p{at}" for at in range(1, len(source.partition) + 1))
    values = ", ".join(column.sql for column in source.partition)
    stored.db.rows(
        f"INSERT INTO {stored.table('groups')} (group_id, {names}) "
        f"SELECT row_number() OVER () - 1, g.* "
        f"FROM (SELECT DISTINCT {values} FROM {source.relation.sql} AS s) AS g"
    )


def delete_groups(stored: Generation, ids: Ints) -> None:
    """A source with no partition columns keeps its one group, even when it is empty."""
    if stored.source.partition:
        stored.delete("groups", "group_id", ids)


def save_fitted(stored: Generation, ids: Ints, fitted: Fitted) -> None:
    if not _fits_anything(fitted.settings):
        return
    arrays = (*fitted.space, fitted.norms)
    models = np.column_stack([a.reshape(len(ids), math.prod(a.shape[1:])) for a in arrays])
    model = Runs(
        models.astype(">f8").reshape(-1).view(np.uint8), np.full(len(ids), 8 * models.shape[1])
    )
    source, parameters = unnested({"group_id": ids, "cutoff": fitted.cutoffs, "model": model})
    stored.db.rows(
        f"UPDATE {stored.table('groups')} AS g SET cutoff = u.cutoff, model = u.model "
        f"FROM {source} AS u WHERE g.group_id = u.group_id AND g.group_id = ANY (pglof.unpack($1)) "
        "AND (g.cutoff, g.model) IS DISTINCT FROM (u.cutoff, u.model)",
        *parameters,
    )


def load_fitted(stored: Generation, ids: Ints, settings: Settings) -> Fitted:
    """For the groups with these sorted ids."""
    scaled = stored.dimensions if settings.fits_space else 0
    normed = 0 if settings.method.is_local else len(settings.ks)
    # The column `model` holds these arrays end to end: the three of a Space, and the norms.
    shapes = [(scaled,), (scaled,), (scaled, settings.components or 0), (normed,)]
    sizes = [math.prod(shape) for shape in shapes]
    resources().require(24 * len(ids) * sum(sizes), "reading the scaling of each group")
    models, cutoffs = np.ones((len(ids), sum(sizes))), np.full(len(ids), settings.threshold)
    if _fits_anything(settings):
        for row in stored.db.rows(
            f"SELECT group_id, cutoff, model FROM {stored.table('groups')} "
            "WHERE group_id = ANY (pglof.unpack($1)) AND cutoff IS NOT NULL",
            ids,
        ):
            if len(row["model"] or b"") != 8 * sum(sizes):
                raise DamagedError
            at = np.searchsorted(ids, row["group_id"])
            models[at] = np.frombuffer(row["model"] or b"", ">f8")
            if settings.contamination is not None:
                cutoffs[at] = row["cutoff"]
    *space, norms = (
        piece.reshape(len(ids), *shape).copy()
        for piece, shape in zip(np.split(models, np.cumsum(sizes[:3]), 1), shapes, strict=True)
    )
    # Only the tiles can say which groups are small.
    return Fitted(settings, Space(*space), norms, cutoffs, np.full(len(ids), settings.ks[-1]))


def _fits_anything(settings: Settings) -> bool:
    """Otherwise the options alone say all that there is to know of a group."""
    return not settings.is_local or settings.contamination is not None
