"""Run a check on a source, for lof_check, lof_assert and the report."""

from __future__ import annotations

from typing import NamedTuple

from pglof.database.judging import trusted
from pglof.database.judging.accepted import Accepted
from pglof.database.judging.region_columns import Regions
from pglof.database.scored import candidates
from pglof.database.scored.opening import open_stored
from pglof.database.source.rows import RowReader
from pglof.database.source.source import Source
from pglof.database.stored.catalog import open_source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Values
from pglof.engine.checking import judge, rules
from pglof.engine.checking.evidence import Evidence
from pglof.engine.runtime.kernels import Floats
from pglof.engine.settings import Settings
from pglof.spec.calls import Checking
from pglof.spec.wording import spelled


class Verdicts(NamedTuple):
    """`keys` and `coordinates` are those of the failing rows."""

    source: Source
    keys: Values
    coordinates: Floats
    failures: rules.Failures


def verdicts_of(db: Connection, call: Checking, is_quiet: bool = False) -> Verdicts:
    """A quiet check gives no advice on its arguments, for a caller who did not choose them."""
    base = scored = None
    if call.baseline is None:
        source = open_source(db, call.source, call.options)
    else:
        options = candidates.baseline_options(db, call.baseline, call.source, call.options)
        base, scored = open_stored(db, call.baseline, options, for_check=True)
        source = candidates.open_candidates(db, call.source, base, call.options)
    regions = Regions([source, base] if base else [source], call.regions)
    accepted = None if call.accepted is None else Accepted(source, call.accepted)

    wanted = [source.key.field, *regions.fields(source), *([accepted.field] if accepted else [])]
    rows = RowReader(source, wanted).all()
    keys, *claims = rows.columns
    passed = accepted.among(claims.pop()) if accepted else None
    if base is None:
        dataset, settings = rows.named(source.label), Settings.of(source.options, for_check=True)
        model = judge.fit_for_check(dataset, settings, None if is_quiet else db)
        evidence = judge.against_themselves(model, dataset, claims, regions.columns)
    else:
        if scored:
            baseline, theirs, places = trusted.stored(scored, regions.fields(base), rows.labels)
        else:
            settings = Settings.of(base.options, for_check=True)
            baseline, theirs, places = trusted.computed(
                base, settings, regions.fields(base), rows.labels
            )
        dataset = candidates.as_new_points(base, rows, source.label, places)
        evidence = judge.against_baseline(baseline, theirs, dataset, claims, regions.columns)

    if not is_quiet:
        _tell_regions(db, evidence)
    failures = rules.check(evidence, call.ignore or (), passed)
    return Verdicts(source, keys[failures.rows], dataset.coordinates[failures.rows], failures)


def _tell_regions(db: Connection, evidence: Evidence) -> None:
    columns = evidence.columns
    if not columns.are_given and evidence.levels:
        names = [columns.names[level.column or 0] for level in evidence.levels]
        db.notice(
            f"rows are checked against their regions, by {', then '.join(names)}",
            f"Name other columns as regions, or pass {spelled(regions=[])} for none.",
        )
