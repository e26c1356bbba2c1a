"""SQL that gives stored rows, called `r`, their stages from their tiles' scores, called `s`."""

from __future__ import annotations

from pglof.engine.tiles.addresses import SLOT_BITS, SLOT_MASK

_SLOT = f"[(r.address & {SLOT_MASK})::integer + 1]"


def joined(rows: str, scores: str) -> str:
    """A row whose coordinates cannot be used has no tile."""
    return f"{rows} AS r LEFT JOIN {scores} AS s ON s.tile = r.address >> {SLOT_BITS}"


def stage(name: str) -> str:
    """An array with a NULL in it is slow to index, so a NaN stands for no score."""
    if name == "lof":
        return f"nullif(s.lof{_SLOT}, 'NaN')"
    return f"CASE WHEN s.lof{_SLOT} <> 'NaN' THEN s.{name}{_SLOT} END"
