"""What a refresh reads does not grow with the table, even in one long session."""

import pytest

from tests.support.smoke import value
from tests.support.tracked import add, assert_current, builds, track_sites

SCANNED = """
SELECT sum(seq_tup_read) FROM pg_stat_xact_user_tables
WHERE schemaname = 'pglof_1' AND relname <> 'groups' OR relname = 'sites'
"""


def test_plans_that_were_made_for_an_empty_table_do_not_scan_it_once_it_is_large(db):
    track_sites(db, 0)
    db.execute("UPDATE pglof.owned SET tile_size = 8; ANALYZE")
    with db.transaction():
        for first in range(1, 2000, 40):
            add(db, first, first + 39)
            db.execute(f"UPDATE sites SET lat = lat + 0.01 WHERE id = {first}")
            before = value(db, SCANNED)
            db.execute("SELECT lof_refresh('sites')")
            # Finding the coordinates may look at a row or two.
            assert value(db, SCANNED) - before < 10, first
    assert builds(db) <= 2 and value(db, "SHOW enable_seqscan") == "on"
    assert_current(db)


@pytest.mark.parametrize("rebuild", [False, True])
def test_a_refresh_says_nothing_of_a_table_that_vacuum_is_at_work_on(db, connect, rebuild):
    track_sites(db)
    add(db, 61, 70)
    holder, told = connect(), []
    db.add_notice_handler(told.append)
    with holder.transaction():
        holder.execute("LOCK pglof_1.lists IN SHARE UPDATE EXCLUSIVE MODE")
        db.execute("SELECT lof_refresh('sites', %s)", [rebuild])
    assert told == []
    assert_current(db)
