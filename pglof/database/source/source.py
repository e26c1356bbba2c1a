"""A relation to score, with its key, coordinates, groups and settings all decided."""

from __future__ import annotations

from dataclasses import replace

from pglof.database.source import coordinates
from pglof.database.source.keys import Key, find_key
from pglof.database.source.relations import Relation
from pglof.database.wire.connection import Connection
from pglof.engine.settings import Settings
from pglof.spec.options import Options


class Source:
    def __init__(
        self, db: Connection, relation: Relation, options: Options, key: Key | None = None
    ) -> None:
        self.db, self.relation, self.label = db, relation, relation.label
        self.key = key or find_key(relation, options.id_column)
        self.coordinates = coordinates.resolve(db, relation, options.columns, options.metric)
        partition = [relation.column(name, "partition_by") for name in options.partition_by or ()]
        self.partition = list(dict.fromkeys(partition))
        # The caller's options, with the names that the columns really have.
        self.options = replace(
            options,
            metric=self.coordinates.metric.name,
            columns=[column.name for column in self.coordinates.columns],
            partition_by=[column.name for column in self.partition] or None,
            id_column=options.id_column and self.key.columns[0].name,
        )
        self.settings = Settings.of(self.options)
