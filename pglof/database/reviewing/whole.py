"""Read all of a source once, then check it and score it, so that the two are of one snapshot."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from pglof.database.judging.verdicts import verdicts_of
from pglof.database.reviewing.ledger import Facet, Ledger
from pglof.database.reviewing.shown import Shown
from pglof.database.scored import candidates
from pglof.database.scored.opening import open_scored
from pglof.database.source.groups import group_rows
from pglof.database.source.key_values import Keys
from pglof.database.source.rows import Rows, read_keyed
from pglof.database.source.source import Source
from pglof.database.stored.catalog import tracked_view
from pglof.database.wire.connection import Connection
from pglof.engine import pipeline
from pglof.engine.checking.atlas import at_null_island
from pglof.engine.checking.claims import NO_CLAIM, Vocabulary
from pglof.engine.checking.evidence import Evidence
from pglof.engine.runtime.kernels import Ints
from pglof.engine.runtime.resources import released, resources
from pglof.engine.scoring.model import Model
from pglof.engine.search.shortlist import Lists
from pglof.engine.texts.column import Texts
from pglof.spec.calls import Check


def checked(db: Connection, call: Check) -> Ledger:
    shown = cache(lambda source: Shown(source, call))
    with released():
        source, keys, rows, failures, grounds = verdicts_of(db, call, lambda s: shown(s).fields)
    ledger = _unscored(source, shown(source), keys, rows)
    ledger.failures = failures
    resources().plan(sum(map(_size, rows.columns)), f"reading {source.label}")
    if not isinstance(grounds, Evidence):
        values = [ledger.shown.received(column, rows) for column in source.partition]
        rows.groups, rows.labels = group_rows(db, source.partition, values, len(keys))
        ledger.tracks = grounds
        return ledger
    ledger.regions, lists = _regions(grounds), _lists(grounds)
    del grounds
    if call.baseline is None:
        _score(ledger, call, lists)
    else:
        _score_as_new(ledger, call)
    return ledger


def unchecked(source: Source, call: Check) -> Ledger:
    shown = Shown(source, call)
    ledger = _unscored(source, shown, *read_keyed(source, shown.fields))
    _score(ledger, call, None)
    return ledger


def _unscored(source: Source, shown: Shown, keys: Keys, rows: Rows) -> Ledger:
    lof, flagged = np.full(len(keys), np.nan), np.zeros(len(keys), np.bool_)
    return Ledger(source, shown, keys, rows, lof, flagged)


def _score(ledger: Ledger, call: Check, lists: Lists | None) -> None:
    """As lof_scores does, or as a tracked view does, which may have too few rows as yet."""
    source = ledger.source
    must_score = tracked_view(source.db, call.origin) is None
    rows = ledger.rows.named(source.label)
    model = pipeline.fit(rows, source.settings, must_score=must_score, lists=lists)
    ledger.settings, ledger.among, scores = source.settings, model, model.row_scores()
    ledger.lof, ledger.flagged = scores.lof, scores.is_outlier


def _score_as_new(ledger: Ledger, call: Check) -> None:
    """As lof_predict_all does."""
    db = ledger.source.db
    options = candidates.baseline_options(db, call.baseline, call.origin, call.options)
    trusted = open_scored(db, call.baseline, options, with_keys=True)
    scores = pipeline.predict(*candidates.compared(trusted, ledger.rows, ledger.source.label), db)
    ledger.settings, ledger.among = trusted.source.settings, trusted
    ledger.lof, ledger.flagged = scores.lof, scores.is_outlier


def _lists(evidence: Evidence) -> Lists | None:
    """The check's k-NN lists, if it searched the very points that the scores need."""
    model, settings = evidence.baseline, evidence.settings
    if evidence.trusted or settings.fits_space or not isinstance(model, Model):
        return None
    return None if at_null_island(settings.metric, evidence.coordinates).any() else model.near.lists


def _regions(evidence: Evidence) -> list[Facet]:
    columns = [level.column or 0 for level in evidence.levels]
    return [
        Facet(
            evidence.columns.names[column],
            evidence.claims[column],
            partial(_spelled, evidence.columns.vocabularies[column]),
            evidence.of_checked(level.region),
        )
        for column, level in zip(columns, evidence.levels, strict=True)
    ]


def _spelled(vocabulary: Vocabulary, claims: Ints) -> list[str | None]:
    if not len(claims):
        return []
    return list(np.where(claims == NO_CLAIM, np.array(None), vocabulary.values(claims)))


def _size(column: np.ndarray | Texts) -> int:
    return len(column.data) + 16 * len(column) if isinstance(column, Texts) else column.nbytes
