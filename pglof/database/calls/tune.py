"""lof_tune."""

from __future__ import annotations

from dataclasses import replace

from pglof.database.source.rows import RowReader
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.results import Answer
from pglof.engine.analysis import tuning
from pglof.spec.calls import Tune
from pglof.spec.options import TUNED


def tune(db: Connection, call: Tune) -> Answer:
    source = open_source(db, call.origin, call.options)
    # A tracked view's own values of these are dropped. The caller's are kept, to be refused.
    options = replace(source.options, **{name: getattr(call, name) for name in TUNED})
    ks = None if call.ks is None else list(call.ks)
    shares = None if call.contaminations is None else list(call.contaminations)
    rows = RowReader(source, settings=tuning.tuning_settings(options, ks, shares)).all()
    found = tuning.tune(rows.named(source.label), options, ks, shares, db)
    return [entry._asdict() for entry in found]
