"""Build on this machine: in memory if the source fits, and otherwise by regions."""

from __future__ import annotations

from collections.abc import Callable

from pglof.database.building.by_regions import WHOLE_TABLE_HINT, Serial, build_by_regions
from pglof.database.building.in_memory import build_in_memory
from pglof.database.building.outcome import Outcome
from pglof.database.source.rows import RowReader
from pglof.database.stored import tables
from pglof.database.stored.generation import Generation
from pglof.engine.runtime.resources import MemoryLimitError, released, resources

# Whatever fills a new generation: `build`, or a cluster.
Builder = Callable[[Generation], Outcome]


def build(stored: Generation) -> Outcome:
    source = stored.source
    guess = source.relation.estimated_rows * RowReader(source).row_bytes
    if guess < resources().max_memory or not source.settings.is_local:
        try:
            with released():
                return build_in_memory(stored)
        except MemoryLimitError as error:
            if not source.settings.is_local:
                error.hint = WHOLE_TABLE_HINT
                raise
    tables.clear(stored)
    return build_by_regions(stored, Serial(stored))
