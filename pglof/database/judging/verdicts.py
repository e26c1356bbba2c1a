"""Run a check on a source, for lof_check, lof_assert and the report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pglof.database.judging import trusted
from pglof.database.judging.accepted import Accepted
from pglof.database.judging.fixes import FixReader, history_of
from pglof.database.judging.region_columns import claim_fields
from pglof.database.judging.times import notice_tracks
from pglof.database.scored import candidates
from pglof.database.scored.opening import open_stored
from pglof.database.source.key_values import Keys
from pglof.database.source.rows import Rows, read_keyed
from pglof.database.source.source import Source
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Field
from pglof.engine.checking import judge, rules
from pglof.engine.checking.evidence import Evidence
from pglof.engine.checking.failures import Failures
from pglof.engine.checking.track_rules import TrackCheck
from pglof.engine.runtime.kernels import Mask
from pglof.engine.scoring.diagnosis import notice_misread
from pglof.engine.settings import Settings
from pglof.engine.tracks.steps import Tracks
from pglof.spec.calls import Checking
from pglof.spec.wording import spelled
from pglof.tabular.regions import region_columns


class Verdicts(NamedTuple):
    """All but `failures` cover every row of the source."""

    source: Source
    keys: Keys
    rows: Rows  # Its columns are the further fields that were wanted.
    failures: Failures
    grounds: Evidence | Tracks  # What the rows were judged by. It is large, so let it go soon.


def verdicts_of(
    db: Connection, call: Checking, further: Callable[[Source], list[Field]] = lambda _: []
) -> Verdicts:
    if call.time_column is not None:
        return _of_tracks(db, call, call.time_column, further)
    base = scored = None
    if call.baseline is None:
        source = open_source(db, call.origin, call.options)
    else:
        options = candidates.baseline_options(db, call.baseline, call.origin, call.options)
        base, scored = open_stored(db, call.baseline, options, for_check=True)
        source = candidates.open_candidates(db, call.origin, base, call.options)
    dimensions, other = source.coordinates.dimensions, base.relation if base else None
    regions = region_columns(source.reading, dimensions, source.options, call.regions, other)
    wanted = [*claim_fields(source, regions), *further(source)]
    keys, rows, passed = _read(source, call, wanted)
    claims = [rows.columns.pop(0) for _ in regions.names]
    if base is None:
        dataset, settings = rows.named(source.label), Settings.of(source.options, for_check=True)
        model = judge.fit_for_check(dataset, settings, db)
        evidence = judge.against_themselves(model, dataset, claims, regions)
    else:
        if scored:
            baseline, theirs, places = trusted.stored(
                scored, claim_fields(base, regions), rows.labels
            )
        else:
            settings = Settings.of(base.options, for_check=True)
            baseline, theirs, places = trusted.computed(
                base, settings, claim_fields(base, regions), rows.labels
            )
        dataset = candidates.as_new_points(base, rows, source.label, places)
        evidence = judge.against_baseline(baseline, theirs, dataset, claims, regions, db)

    _tell_regions(db, evidence)
    if not source.values:
        notice_tracks(source)
    failures = rules.check(evidence, call.ignore or (), passed)
    return Verdicts(source, keys, rows, failures, evidence)


def _of_tracks(
    db: Connection, call: Checking, name: str, further: Callable[[Source], list[Field]]
) -> Verdicts:
    """A tracked view stands for its table as it is now, since no score is needed."""
    base = None
    if call.baseline is None:
        source = open_source(db, call.origin, call.options)
    else:
        options = candidates.baseline_options(db, call.baseline, call.origin, call.options)
        base = open_source(db, call.baseline, options)
        base.options = replace(base.options, value_column=None)
        source = candidates.open_candidates(db, call.origin, base, call.options)
    reader, metric = FixReader(source, name, source), source.settings.metric
    wanted = [*reader.fields, *further(source)]
    keys, rows, passed = _read(reader.source, call, wanted, each=reader.each)
    notice_misread(rows.coordinates, metric, source.label, rows.advisor, db)
    if not source.partition:
        notice_tracks(reader.source, reader.clock)
    history = history_of(base, name, source) if base else None
    check = TrackCheck(metric, reader.fixes(rows), history, call.max_speed, db)
    failures = check.failures(reader.clock.column.name, call.ignore or (), passed)
    return Verdicts(source, keys, rows, failures, check.tracks)


def _read(
    source: Source, call: Checking, wanted: list[Field], each: int | None = None
) -> tuple[Keys, Rows, Mask | None]:
    """The source's rows, and which of them a person has accepted."""
    accepted = None if call.accepted is None else Accepted(source, call.accepted)
    fields = wanted + ([accepted.field] if accepted else [])
    keys, rows = read_keyed(source, fields, each=each)
    return keys, rows, accepted.among(rows.columns.pop()) if accepted else None


def _tell_regions(db: Connection, evidence: Evidence) -> None:
    if not evidence.columns.are_given and (names := evidence.region_names):
        db.notice(
            f"rows are checked against their regions, by {', then '.join(names)}",
            f"Name other columns as regions, or pass {spelled(regions=[])} for none.",
        )
