"""The docs' SQL examples run, and their links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def examples(name):
    """A block that cannot run here is marked pgsql instead."""
    return re.findall(r"^ *```sql\n(.*?)^ *```", PAGES[name].read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", [name for name in PAGES if examples(name)])
def test_sql_examples_run_in_order(db, name):
    points = np.random.default_rng(0).uniform([47, 9], [50, 14], (2020, 2)).tolist()
    db.execute(
        "CREATE TABLE sites (id int PRIMARY KEY, name text, country text, lat float8, lon float8)"
    )
    with db.cursor().copy("COPY sites FROM STDIN") as copy:
        for key, (lat, lon) in enumerate(points, 1):
            copy.write_row([key, f"Site {key}", "DE" if lat > 48 else "AT", lat, lon])
    db.execute("CREATE TABLE staging (LIKE sites INCLUDING ALL)")
    db.execute(
        "WITH new AS (DELETE FROM sites WHERE id > 2000 RETURNING *) INSERT INTO staging TABLE new"
    )
    db.execute(
        "CREATE TABLE houses AS SELECT id, lat, lon, 1000 * lat AS price FROM sites;"
        "CREATE TABLE offers AS SELECT id, lat, lon, 1000 * lat AS price FROM staging;"
        "CREATE TABLE ships AS SELECT id, id % 4 AS ship, to_timestamp(id) AS seen_at, lat, lon "
        "FROM sites; CREATE TABLE new_fixes AS SELECT * FROM ships LIMIT 0;"
        "CREATE TABLE docs AS SELECT id, name AS title, ARRAY[lat, lon, id] AS embedding "
        "FROM sites;"
        "CREATE TABLE drafts AS SELECT * FROM docs LIMIT 3"
    )
    # Roles outlive the database, so whatever a page makes is rolled back.
    with db.transaction(force_rollback=True):
        for example in examples(name):
            assert db.execute(example).statusmessage


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", PAGES[name].read_text()):
        file, _, anchor = target.partition("#")
        page = PAGES[name].parent / file if file else PAGES[name]
        assert page.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
