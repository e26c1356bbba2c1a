"""The SQL of the dashboard recipes and of the Grafana dashboard, as a read-only role."""

import json
import math
import re
from pathlib import Path

import numpy as np
import psycopg
import pytest

from tests.support.tables import load

ROOT = Path(__file__).parent.parent
DASHBOARD = json.loads((ROOT / "examples/grafana-dashboard.json").read_text())
BLOCKS = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/dashboards.md").read_text(), re.DOTALL)


@pytest.fixture
def reader(db, role):
    """The role as the page sets it up, on 300 ordinary rows, one far away and one unscored."""
    points = np.random.default_rng(1).uniform((48, 8), (52, 12), (300, 2))
    load(db, "sites", [*points, (-50, 10), (np.nan, 10)])
    db.execute("ALTER TABLE sites ADD name text")
    reader = role()
    setup = BLOCKS[0].replace("CREATE ROLE", "ALTER ROLE")
    db.execute(setup.replace("lof_dashboard", reader.info.user))
    reader.execute("SET default_transaction_read_only = on")
    return reader


def interpolated(query, values):
    def value(match):
        text = values[match[1]]
        return text if match[2] == "raw" else "'" + text.replace("'", "''") + "'"

    return re.sub(r"\$\{(\w+):(raw|sqlstring)\}", value, query)


def panels(reader, view):
    """Each panel's rows, with the variables resolved in order, as Grafana does."""
    values = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            choices = [row[0] for row in reader.execute(interpolated(variable["query"], values))]
            chosen = choices.index(view) if variable["name"] == "view" else 0
            values[variable["name"]] = choices[chosen]
    return {
        panel["title"]: reader.execute(
            interpolated(panel["targets"][0]["rawSql"], values)
        ).fetchall()
        for panel in DASHBOARD["panels"]
    }


def test_the_recipes_run_as_the_read_only_role(db, reader):
    answers = []
    for block in BLOCKS[1:]:
        if block.startswith("SELECT"):
            answers.append(reader.execute(block).fetchall())
        else:
            db.execute(block.replace("lof_dashboard", reader.info.user))
    metabase, alert, qgis = answers
    assert [row[1:3] for row in metabase] == [(-50, 10)]
    assert alert == [("sites_lof", 1, 0)]
    assert len(qgis) == 301


def test_the_role_reads_no_scores_once_its_grant_is_revoked(db, reader):
    db.execute(f"REVOKE SELECT (lat) ON sites FROM {reader.info.user}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.execute("SELECT * FROM sites_lof_outliers")


def test_every_grafana_panel_gets_its_rows(db, reader):
    db.execute("UPDATE sites SET lat = lat + 0.001 WHERE id <= 3")
    found = panels(reader, "sites_lof")
    assert (found["Rows"], found["Outliers"]) == ([(302,)], [(1,)])
    assert found["Pending changes"] == [(3,)]
    assert found["Last refresh"][0][0] > 1e12
    assert len(found["The 5,000 highest scores"]) == 301
    assert found["The 5,000 highest scores"][0][:2] == (-50, 10)
    assert sum(count for _, count in found["Rows by score"]) == 301
    assert found["Rows by score"][-1] == ("10 and over", 1)
    assert [json.loads(row[2])["id"] for row in found["Top outliers"]] == [301]


def test_grafana_gets_finite_scores_from_a_view_with_awkward_names(db, reader):
    db.execute(
        """CREATE TABLE "It's Here" AS SELECT id, lon AS "Longitude", lat AS "Latitude" FROM sites;
        UPDATE "It's Here" SET "Latitude" = 50, "Longitude" = 10 WHERE id <= 30;
        GRANT SELECT ON "It's Here" TO PUBLIC;
        SELECT lof_track('"It''s Here"', duplicates => 'keep')"""
    )
    view = '"It\'s Here_lof"'
    assert db.execute(f"SELECT max(lof) FROM {view}").fetchone() == (math.inf,)
    found = panels(reader, view)
    assert found["Top outliers"][0][0] == 1e6
    assert np.isfinite(found["The 5,000 highest scores"]).all()
    assert min(row[0] for row in found["The 5,000 highest scores"]) == -50
