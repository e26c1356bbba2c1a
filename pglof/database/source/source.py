"""A relation to score, with its key, coordinates, groups and settings all decided."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pglof.database.source.columns import Column
from pglof.database.source.coordinates import Coordinates
from pglof.database.source.keys import Key, find_key
from pglof.database.source.relations import Relation
from pglof.engine.settings import Settings
from pglof.spec.options import Options
from pglof.tabular.deciding import decide
from pglof.tabular.numbers import value_reading
from pglof.tabular.reading import Reading
from pglof.tabular.tables import names_of


class Source:
    def __init__(
        self,
        relation: Relation,
        options: Options,
        key: Key | None = None,
        reading: Reading[Column] | None = None,
        stored_order: Sequence[str] = (),
    ) -> None:
        """`stored_order` has the names of the columns that a tracked view stores."""
        self.db, self.relation, self.label = relation.db, relation, relation.label
        self.key = key or find_key(relation, options.id_column)
        self.reading = reading or decide(relation, options, relation.db)
        self.coordinates = Coordinates(relation, self.reading)
        partition = [relation.column(name, "partition_by") for name in options.partition_by or ()]
        self.partition = list(dict.fromkeys(partition))
        # It has one coordinate, which is the row's value.
        self.values: Coordinates | None = None
        if options.value_column is not None:
            self.values = Coordinates(relation, value_reading(relation, options.value_column))
        self.stored_order = list(stored_order)
        # The caller's options, with the names that the columns really have.
        self.options = replace(
            options,
            metric=self.reading.metric.name,
            columns=names_of(self.reading.columns),
            partition_by=names_of(self.partition) or None,
            id_column=options.id_column and self.key.columns[0].name,
            value_column=self.values.columns[0].name if self.values else None,
        )
        self.settings = Settings.of(self.options)
