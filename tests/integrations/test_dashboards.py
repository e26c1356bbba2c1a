"""The SQL of the dashboard recipes and of the Grafana dashboard, as a read-only role."""

import json
import math
import re
from pathlib import Path

import numpy as np
import psycopg
import pytest
from psycopg import sql

from tests.support.tables import load

ROOT = Path(__file__).parents[2]
DASHBOARD = json.loads((ROOT / "examples/grafana-dashboard.json").read_text())
VARIABLES = {v["name"]: v for v in DASHBOARD["templating"]["list"] if v["type"] == "query"}
BLOCKS = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/dashboards.md").read_text(), re.DOTALL)


@pytest.fixture
def reader(db, role):
    """The role as the page sets it up, on 300 ordinary rows, one far away and one unscored."""
    points = np.random.default_rng(1).uniform((48, 8), (52, 12), (300, 2))
    load(db, "sites", [*points, (-50, 10), (np.nan, 10)])
    db.execute("ALTER TABLE sites ADD name text; UPDATE sites SET name = 'far' WHERE id = 301")
    reader = role()
    setup = BLOCKS[0].replace("CREATE ROLE", "ALTER ROLE")
    db.execute(setup.replace("lof_dashboard", reader.info.user))
    reader.execute("SET default_transaction_read_only = on")
    return reader


def interpolated(query, values):
    """The SQL that Grafana sends, for the two formats that the dashboard uses."""

    def value(match):
        name, style = match[0].strip("${}").split(":")
        text = values[name]
        quoted = "'" + text.replace("'", "''").replace('"', '\\"') + "'"
        return {"raw": text, "sqlstring": quoted}[style]

    sent = re.sub(r"\$\w+|\[\[\w+(:\w+)?\]\]|\$\{.+?\}", value, query)
    # The data source then expands its macros, even inside quotes, and fails on an unknown one.
    assert not re.search(r"\$\w+\(.*\)|\$__interval", sent, re.DOTALL), sent
    return sent


def choices(reader, variable, values):
    """A variable's values by their labels. One column serves as both, unless two are so named."""
    cursor = reader.execute(interpolated(variable["query"], values))
    if [column.name for column in cursor.description] == ["__text", "__value"]:
        return dict(cursor.fetchall())
    return {text: text for (text,) in cursor}


def panels(reader, view):
    """Each panel's rows, with the variables resolved in order, as Grafana does."""
    values = {}
    for name, variable in VARIABLES.items():
        offered = choices(reader, variable, values)
        (values[name],) = [offered[view]] if name == "view" else offered.values()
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
    assert [row[2:] for row in found["Top outliers"]] == [(301, -50, 10, "far")]


def test_grafana_lists_each_outlier_of_a_table_with_no_key_once(db, reader):
    db.execute(
        """CREATE TABLE keyless AS SELECT lat, lon, id AS lof FROM sites;
        INSERT INTO keyless VALUES (-50, 10, 0); GRANT SELECT ON keyless TO PUBLIC;
        SELECT lof_track('keyless')"""
    )
    rows = panels(reader, "keyless_lof")["Top outliers"]
    assert sorted(row[2:] for row in rows) == [(-50, 10, 0), (-50, 10, 301)]


def test_grafana_gets_finite_scores(db, reader):
    db.execute("UPDATE sites SET lat = 50, lon = 10 WHERE id <= 30")
    db.execute("SELECT lof_track('sites', duplicates => 'keep', name => 'kept')")
    assert db.execute("SELECT max(lof) FROM kept").fetchone() == (math.inf,)
    found = panels(reader, "kept")
    assert found["Top outliers"][0][0] == 1e6
    assert np.isfinite(found["The 5,000 highest scores"]).all()


@pytest.mark.parametrize(
    "name", ["It's Here", 'a "b".c', "a\\b\\", "$view ${view} $f(x)", "$__interval", "ü -- 東;\n"]
)
def test_grafana_takes_any_name(db, reader, name):
    setup = sql.SQL(
        """CREATE SCHEMA {schema};
        CREATE TABLE {table} AS SELECT id AS scored, lon AS {lon}, lat AS {lat} FROM sites;
        GRANT USAGE ON SCHEMA {schema} TO PUBLIC;
        GRANT SELECT ON {table} TO PUBLIC"""
    )
    table, lat, lon = sql.Identifier(name, name), f"Y{name}", f"X{name}"
    names = {"schema": name, "lat": lat, "lon": lon}
    db.execute(setup.format(table=table, **{k: sql.Identifier(v) for k, v in names.items()}))
    (view,) = db.execute(
        "SELECT lof_track(%s, columns => %s, metric => 'haversine', id_column => 'scored')::text",
        [table.as_string(), [lat, lon]],
    ).fetchone()
    found, plain = panels(reader, view), panels(reader, "sites_lof")
    for title in ("Rows", "Outliers", "The 5,000 highest scores", "Rows by score"):
        assert sorted(found[title]) == sorted(plain[title])
    assert found["Top outliers"][0][2:] == (301, 10, -50)


def test_grafana_offers_no_dropped_view_and_keeps_its_choice_of_one_made_anew(db):
    load(db, "sites", np.random.default_rng(1).uniform(48, 52, (50, 2)))
    db.execute("SELECT lof_track('sites')")
    before = choices(db, VARIABLES["view"], {})
    db.execute("DROP VIEW sites_lof, sites_lof_outliers, sites_lof_neighbors")
    assert db.execute("SELECT view FROM lof_status").fetchall() == [(None,)]
    assert choices(db, VARIABLES["view"], {}) == {}
    db.execute("SELECT lof_track('sites')")
    assert choices(db, VARIABLES["view"], {}) == before


def test_no_link_can_set_a_variable_that_grafana_pastes_unquoted():
    for name in re.findall(r"\$\{(\w+):raw\}", json.dumps(DASHBOARD)):
        assert VARIABLES[name]["skipUrlSync"]
