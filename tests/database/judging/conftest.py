"""Check a table against itself, or its last rows against a baseline of the others."""

import numpy as np
import pytest

from tests.support.tables import load


@pytest.fixture(params=[None, "sites", "sites_lof"], ids=["alone", "table", "tracked"])
def added(request, db):
    """Checks rows that are added to good ones. Gives the failures, by their places from 0.

    A good row that fails has a negative place. `countries` has a value for every row.
    """

    def check(good, rows, countries=None, options="", arguments=""):
        everything = np.vstack([good, np.reshape(rows, (-1, 2))])
        load(db, "sites", everything, countries, first_id=-len(good))
        db.execute("ALTER TABLE sites RENAME kind TO country")
        call = "'sites'"
        if request.param:
            db.execute("CREATE TABLE staging AS SELECT * FROM sites WHERE id >= 0")
            db.execute("DELETE FROM sites WHERE id >= 0")
            call = f"'staging', baseline => '{request.param}'"
        if request.param == "sites_lof":
            db.execute(f"SELECT lof_track('sites'{options})")
        call += options + arguments
        found = db.execute(f"SELECT id, problem, hint, repair FROM lof_check({call})")
        return {row[0]: row[1:] for row in found}

    check.has_baseline = request.param is not None
    return check
