"""Open the baseline of a check: its scores, and its rows with their regions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pglof.database.scored.stored_source import StoredSource
from pglof.database.source.groups import Labels, match
from pglof.database.source.rows import RowReader, Rows
from pglof.database.source.source import Source
from pglof.database.wire.fields import Field
from pglof.engine.checking import atlas
from pglof.engine.checking.atlas import Sites
from pglof.engine.checking.evidence import TrustedRows
from pglof.engine.checking.judge import fit_for_check
from pglof.engine.runtime.indexing import offsets, spread
from pglof.engine.runtime.kernels import Index
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.baseline import Baseline
from pglof.engine.settings import Settings
from pglof.engine.tiles import rings
from pglof.engine.tiles.addresses import SLOT_BITS
from pglof.engine.tiles.parts import Part
from pglof.engine.tiles.tile_cache import Tiles

# The shape of a tracked view's groups is taken from about _SAMPLE locations in all. Where there are
# many groups, each may still give _SAMPLE_OF_GROUP.
_SAMPLE, _SAMPLE_OF_GROUP = 10_000, 1000


class Trusted(NamedTuple):
    baseline: Baseline
    rows: TrustedRows
    groups: Index  # The baseline's number for each group of the checked rows, or -1.


def computed(source: Source, settings: Settings, claims: list[Field], labels: Labels) -> Trusted:
    """Read and score a baseline. `labels` are the groups of the checked rows."""
    rows = RowReader(source, claims).all()
    model = fit_for_check(rows.named(source.label), settings, source.db)
    sites = Sites.of(settings.metric, rows.coordinates, rows.groups, rows.columns)
    places = match(source.db, source.partition, rows.labels, labels)
    return Trusted(model, TrustedRows(sites), places)


def stored(scored: StoredSource, claims: list[Field], labels: Labels) -> Trusted:
    """Take a tracked view's scores from its tiles. Only its table has the regions."""
    source, metric = scored.source, scored.source.settings.metric
    baseline, places = scored.baseline(labels)
    tiles = baseline.tiles
    if metric.is_geographic:
        # Rows at (0, 0) are nobody's neighbours. The tiles are changed in memory only.
        groups = np.arange(len(tiles.fitted.cutoffs), dtype=np.int32)
        zeros = metric.embed(np.zeros((len(groups), 2)))[0]
        if rings.remove_locations(tiles, zeros, groups) and not tiles.settings.is_local:
            # They had a part in every stored score.
            return computed(source, tiles.settings, claims, labels)
    # Only the repairs look at a whole group's shape, and they are for places.
    sample = _sampled(tiles, metric.is_geographic)
    if not claims:
        return Trusted(baseline, TrustedRows(sample), places)
    rows = _read_within_limit(scored, claims)
    numbers = np.append(places, np.int32(-1))[
        match(source.db, source.partition, labels, rows.labels)
    ]
    sites = Sites.of(metric, rows.coordinates, numbers[rows.groups], rows.columns)
    return Trusted(baseline, TrustedRows(sites, sample), places)


def _sampled(tiles: Tiles, is_needed: bool) -> Sites:
    """Some locations of each group, spread evenly over its tiles' slots."""
    window = tiles.window(tiles.directory.tiles_in(np.full(len(tiles.fitted.ks), is_needed))[0])
    order = np.argsort(window.tile_groups, kind="stable")
    sizes = np.bincount(window.tile_groups, window.slots).astype(np.int64)
    most = max(_SAMPLE // max(len(sizes), 1), _SAMPLE_OF_GROUP)
    counts = np.minimum(sizes, most)
    groups = np.repeat(np.arange(len(sizes)), counts)
    chosen, bounds = spread(offsets(sizes)[:-1], sizes, counts), offsets(window.slots[order])
    tile = np.searchsorted(bounds, chosen, "right") - 1
    addresses = (window.tiles[order[tile]] << SLOT_BITS) + chosen - bounds[tile]
    points, copies = tiles.gather(addresses, Part.POINTS, Part.COPIES)
    return Sites(points[copies > 0], groups[copies > 0].astype(np.int32), [])


def _read_within_limit(scored: StoredSource, claims: list[Field]) -> Rows:
    """All the rows of the view's table, or as large an even sample as the memory limit allows."""
    source = scored.source
    width = source.settings.metric.width(source.coordinates.dimensions)
    reader = RowReader(source, claims, each=atlas.bytes_per_row(width, len(claims)))
    step = math.ceil(2 * scored.row_count * reader.row_bytes / max(resources().room, 1))
    if step <= 1:
        return reader.all()
    source.db.notice(
        f"regions are placed by one in {step:,} rows of {source.label}, to save memory"
    )
    point = ", ".join(field.sql for field in source.coordinates.fields)
    return reader.all(f"WHERE hashtext(ROW({point})::text) % {step} = 0")
