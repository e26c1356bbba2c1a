"""Find the source's rows that a person has reviewed, and put in the relation `accepted`."""

from __future__ import annotations

import numpy as np

from pglof.database.judging.digests import as_type_of, digest, hashable
from pglof.database.source.relations import describe
from pglof.database.source.source import Source
from pglof.database.wire.fields import Values
from pglof.database.wire.reading import Reader
from pglof.engine.runtime.kernels import Mask
from pglof.engine.runtime.resources import resources
from pglof.tabular.tables import shared_columns


class Accepted:
    """Rows are compared by a 64-bit hash of the columns that the two relations share.

    Unlike a join, that treats NULLs as equal, works for types with no equality, and leaves the
    source to be read just as it is without `accepted`.
    """

    def __init__(self, source: Source, oid: int) -> None:
        self._db = source.db
        self._relation = relation = describe(source.db, oid, "accepted")
        shared = dict(shared_columns(source.relation, relation, source.coordinates.columns))
        # What to read of the source.
        self.field = digest(list(map(hashable, shared)))
        self._their_field = digest([hashable(as_type_of(*pair)) for pair in shared.items()])

    def among(self, digests: Values) -> Mask:
        """Which of the source's rows are accepted, given their `field`."""

        def require(count: int, _: int) -> None:
            resources().require(40 * count, f"reading {self._relation.label}", at_least=True)

        reader = Reader(self._db, [self._their_field])
        theirs = reader.in_pieces(f"{self._relation.sql} AS s", require).values[self._their_field]
        return np.isin(digests, theirs, kind="sort")
