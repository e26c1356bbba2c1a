"""The dbt package, run by the real dbt-postgres."""

import json
import os
import subprocess
import sys

import numpy as np
import psycopg
import pytest

import pglof
from pglof.install.installer import install
from tests.support.tables import assert_stored_right, load

pytestmark = pytest.mark.system


@pytest.fixture(scope="session")
def executable(tmp_path_factory):
    """dbt caps the versions of packages that we share with it, so it gets its own environment."""
    home = tmp_path_factory.mktemp("dbt")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, home], check=True)
    # From 1.12, installing dbt-core downloads a binary from outside the package index.
    packages = ["dbt-postgres>=1.9,<2", "dbt-core>=1.11,<1.12"]
    subprocess.run([*uv, "pip", "install", "--python", home, *packages], check=True)
    return home / "bin" / "dbt"


@pytest.fixture
def dbt(executable, tmp_path, pytestconfig):
    """Writes a project's models, runs a command, and gives each node's result by its name."""

    def run(dsn, models, *command):
        target = {"type": "postgres", "schema": "public", "threads": 1}
        target |= psycopg.conninfo.conninfo_to_dict(dsn)
        target["port"] = int(target["port"])
        target.setdefault("password", "")
        settings = {
            "dbt_project.yml": {"name": "shop", "profile": "shop"},
            "profiles.yml": {"shop": {"target": "test", "outputs": {"test": target}}},
        }
        for name, content in (settings | {f"models/{n}": m for n, m in models.items()}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(content) if name.endswith("yml") else content)
        results = tmp_path / "target" / "run_results.json"
        results.unlink(missing_ok=True)
        done = subprocess.run(
            [executable, *command, "--no-send-anonymous-usage-stats", "--no-partial-parse"],
            cwd=tmp_path,
            env=os.environ | {"DO_NOT_TRACK": "1", "DBT_PROFILES_DIR": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert results.exists(), done.stdout + done.stderr
        print(done.stdout)
        return {r["unique_id"].split(".")[2]: r for r in json.loads(results.read_text())["results"]}

    # What `dbt deps` does with a local package.
    (tmp_path / "dbt_packages").mkdir()
    (tmp_path / "dbt_packages" / "pglof").symlink_to(pytestconfig.rootpath / "dbt")
    return run


def check(name, config=None, **arguments):
    return {"pglof.lof_outliers": {"name": name, "arguments": arguments, "config": config or {}}}


def test_the_generic_test_fails_on_the_rows_that_lof_check_lists(dbt, dsn, db, sites):
    on_places = [
        check("plain", {"store_failures": True}),
        check("ignoring", k=10, columns=["lat", "lon"], partition_by="kind", ignore=["misplaced"]),
        check("against", baseline="ref('trusted')"),
        check("reviewed", regions="kind", accepted="ref('passed')"),
        check("regionless", regions=[]),
        check("matching", {"where": "kind = 'odd'", "store_failures": True}, id_column="id"),
        check("not_matching", {"where": "kind = 'even'"}, id_column="id"),
        check("keyless", {"where": "kind = 'odd'"}),
        check("misspelt", method="best"),
    ]
    described = [
        {"name": "places", "data_tests": on_places},
        {"name": "unkeyed", "data_tests": [check("named", {"store_failures_as": "view"})]},
        {"name": "fleeting", "data_tests": [check("ephemeral")]},
        {"name": "pairs", "columns": [{"name": "b", "data_tests": [check("on_column")]}]},
    ]
    models = {
        "places.sql": "SELECT * FROM sites",
        "unkeyed.sql": """SELECT 'site ' || id AS "a ""name""\", 2 * id AS hint, lat, lon,
            jsonb_build_object('n', id) AS source_hint FROM sites ORDER BY random()""",
        "trusted.sql": "SELECT * FROM sites WHERE lat > 0",
        "passed.sql": "SELECT * FROM sites WHERE lat < 0",
        "fleeting.sql": "{{ config(materialized='ephemeral') }} SELECT * FROM sites",
        "pairs.sql": "SELECT id, point(lat, lon) AS a, point(lon, lat) AS b FROM sites",
        "schema.yml": {"version": 2, "models": described},
    }
    results = dbt(dsn, models, "build")
    expected = {"plain": 1, "ignoring": 0, "against": 1, "matching": 1, "not_matching": 0}
    expected |= {"reviewed": 0, "regionless": 1}
    assert {name: results[name]["failures"] for name in expected} == expected
    assert results["on_column"]["failures"] == 1
    assert "needs id_column" in results["keyless"]["message"]
    assert "fleeting is ephemeral" in results["ephemeral"]["message"]
    assert 'unknown method "best"' in results["misspelt"]["message"]
    stored = db.execute("SELECT id, problem, source_id, lat FROM public_dbt_test__audit.plain")
    wrong = db.execute("SELECT id, 'misplaced', id, lat FROM sites WHERE id = 7")
    assert stored.fetchall() == wrong.fetchall()
    stored = db.execute(
        'SELECT "a ""name""", source_hint, source_source_hint FROM public_dbt_test__audit.named'
    )
    assert stored.fetchall() == [("site 7", 14, {"n": 7})]


def test_tracks_values_and_embeddings_take_their_arguments(dbt, dsn, db, sites):
    on_fixes = [
        check("jumps", time_column="seen_at", partition_by="kind"),
        check("fast", time_column="seen_at", max_speed=1e6),
        check("prices", value_column="price", ignore="misplaced"),
    ]
    models = {
        "fixes.sql": "SELECT *, to_timestamp(id * 600) AS seen_at, "
        "100 + id % 7 + 900 * (id < 3)::int AS price FROM sites",
        "odd.sql": "{{ pglof.lof_scores(ref('fixes'), metric='cosine', method='knn', top=1) }}",
        "schema.yml": {"version": 2, "models": [{"name": "fixes", "data_tests": on_fixes}]},
    }
    results = dbt(dsn, models, "build", "--exclude", "resource_type:test") | dbt(
        dsn, models, "test"
    )
    assert [results[name]["failures"] for name in ("jumps", "fast", "prices")] == [1, 0, 2]
    assert db.execute("SELECT id FROM odd").fetchall() == [(7,)]
    assert {each["status"] for each in dbt(dsn, models, "build", "--empty").values()} == {
        "success",
        "pass",
    }


def test_a_scores_model_finds_pglof_in_another_schema(dbt, empty_dsn, kernels, points):
    install(empty_dsn, schema="My Tools")
    models = {
        "places.sql": "SELECT * FROM sites",
        "scores.sql": "{{ config(materialized='table') }} "
        "{{ pglof.lof_scores(ref('places'), k=5, k_max=9, contamination=0.1) }}",
    }
    with psycopg.connect(empty_dsn, autocommit=True) as db:
        load(db, "sites", points)
        dbt(empty_dsn, models, "run", "--vars", "{pglof_schema: My Tools}")
        found = db.execute("SELECT lof, is_outlier FROM scores ORDER BY id").fetchall()
    expected = pglof.lof(points, 5, "haversine", k_max=9, contamination=0.1)
    np.testing.assert_allclose(found, np.column_stack([expected.lof, expected.is_outlier]))


def test_the_post_hook_keeps_models_tracked_as_dbt_replaces_them(dbt, dsn, db, sites):
    config = (
        "{{ config(materialized='%s', unique_key='id',"
        " indexes=[{'columns': ['id'], 'unique': true}],"
        ' post_hook="{{ pglof.lof_track(this, k=5) }}") }} SELECT * FROM sites'
    )
    models = {
        "swapped.sql": config % "table",
        "grown.sql": config % "incremental",
        "reader.sql": "-- depends_on: {{ ref('swapped') }}\nSELECT id FROM swapped_lof_outliers",
    }
    for night, flags in enumerate([(), (), ("--full-refresh",)]):
        db.execute("INSERT INTO sites VALUES (%s, 48, %s)", [400 + night, 11 + night])
        results = dbt(dsn, models, "run", *flags)
        assert [result["status"] for result in results.values()] == ["success"] * 3
        for table in ("swapped", "grown"):
            options = {"k": 5, "metric": "haversine"}
            assert len(assert_stored_right(db, f"{table}_lof", table, options)) == 301 + night
        assert (7,) in db.execute("SELECT id FROM reader").fetchall()
        storage = db.execute("SELECT count(*) FROM pg_namespace WHERE nspname ~ '^pglof_[0-9]+$'")
        assert storage.fetchone() == (2,)


def test_an_empty_run_checks_each_call_and_reads_no_rows(dbt, dsn, db, sites):
    db.execute(
        "CREATE FUNCTION unread() RETURNS boolean LANGUAGE plpgsql"
        " AS $$ BEGIN RAISE 'a row was read'; END $$;"
        'CREATE VIEW "BigTable" AS SELECT * FROM sites WHERE unread();'
        "SELECT lof_track('sites')"
    )
    big = "source('public', 'BigTable')"
    on_big = [
        check("plain", {"store_failures": True}),
        check("against", baseline=big),
        check("against_name", baseline='"BigTable"'),
        check("against_tracked", baseline="sites_lof"),
        check("matching", {"where": "kind = 'odd'"}, id_column="id", baseline="ref('places')"),
        check("bad_where", {"where": "sort = 'odd'"}, id_column="id"),
        check("bad_method", method="best"),
        check("bad_baseline", baseline="nowhere"),
    ]
    # Under its own name, since dbt skips the models that read a source whose tests fail.
    tested = {"name": "tested", "identifier": "BigTable", "data_tests": on_big}
    tables = [tested, {"name": "BigTable"}]
    scores = "{{ config(materialized='%s') }} {{ pglof.lof_scores(%s) }}"
    models = {
        "places.sql": "SELECT * FROM {{ " + big + " }}",
        "fleeting.sql": "{{ config(materialized='ephemeral') }} SELECT * FROM sites",
        "as_table.sql": scores % ("table", f"{big}, k=5"),
        "as_view.sql": scores % ("view", "ref('places')"),
        "arrays.sql": "SELECT id, ARRAY[lat, lon, lat, lon] AS at FROM {{ ref('places') }}",
        "reduced.sql": scores % ("table", "ref('arrays'), components=3"),
        "bad_column.sql": scores % ("table", f"{big}, columns=['lat', 'height']"),
        "bad_ref.sql": scores % ("table", "ref('fleeting')"),
        "schema.yml": {"version": 2, "sources": [{"name": "public", "tables": tables}]},
    }
    compiled = dbt(dsn, models, "compile", "--empty", "--exclude", "bad_ref")
    assert "lof_scores" in compiled["as_view"]["compiled_code"]
    results = dbt(dsn, models, "build", "--empty")
    reasons = {
        "bad_where": '"sort" does not exist',
        "bad_method": 'unknown method "best"',
        "bad_baseline": '"nowhere" does not exist',
        "bad_column": '"height"',
        "bad_ref": "but fleeting is ephemeral",
    }
    for name, result in results.items():
        assert reasons.get(name, "") in (result["message"] or "")
        assert result["status"] in (["error"] if name in reasons else ["success", "pass"]), name
    assert len(results) == len(on_big) + 7
    for table in ("as_table", "as_view", "public_dbt_test__audit.plain"):
        assert db.execute(f"SELECT id, lof FROM {table}").fetchall() == []


def test_an_empty_run_makes_tracked_views_and_scores_no_row(dbt, dsn, db, sites):
    db.execute("CREATE EXTENSION postgis")
    hooked = (
        "{{ config(materialized='%s', post_hook=\"{{ pglof.lof_track(this, k=5) }}\") }}"
        " SELECT id, ST_Point(lon, lat, 4326) AS at FROM {{ source('public', 'sites') }}"
    )
    models = {
        "swapped.sql": hooked % "table",
        "grown.sql": hooked % "incremental",
        "reader.sql": "-- depends_on: {{ ref('swapped') }}\nSELECT id FROM swapped_lof_outliers",
        "schema.yml": {"sources": [{"name": "public", "tables": [{"name": "sites"}]}]},
    }

    def run(*flags):
        results = dbt(dsn, models, "build", *flags)
        assert [result["status"] for result in results.values()] == ["success"] * 3
        status = "SELECT rows, refreshed_at FROM lof_status ORDER BY source::text"
        return db.execute(status).fetchall()

    run("--empty")
    assert db.execute("SELECT * FROM reader").fetchall() == []
    grown, swapped = run()
    assert (grown[0], swapped[0]) == (300, 300)
    assert db.execute("SELECT metric FROM lof_status").fetchall() == [("haversine",)] * 2
    # An incremental model keeps its rows. It has no key, so a refresh would score them all.
    assert run("--empty")[0] == grown
    db.execute("SELECT lof_untrack('grown')")
    assert run("--empty")[0] == (None, None)
    assert db.execute("SELECT * FROM grown_lof").fetchall() == []


def test_a_ref_that_dbt_filters_by_time_is_refused_rather_than_scored_whole(dbt, dsn, db, sites):
    table = "{{ config(materialized='table') }} "
    batched = (
        "{{ config(materialized='incremental', incremental_strategy='microbatch', unique_key='id',"
        " event_time='seen', batch_size='year', begin='2020-01-01') }} "
    )
    models = {
        "dated.sql": "{{ config(event_time='seen') }}"
        " SELECT *, date '2020-01-01' + id::int AS seen FROM sites",
        "recent.sql": table + "SELECT id, lat, lon FROM {{ ref('dated') }}",
        "of_sample.sql": table + "{{ pglof.lof_scores(ref('dated')) }}",
        "of_batch.sql": batched + "{{ pglof.lof_scores(ref('dated')) }}",
        "of_all.sql": table + "{{ pglof.lof_scores(ref('dated').render()) }}",
        "of_recent.sql": table + "{{ pglof.lof_scores(ref('recent')) }}",
    }
    results = dbt(dsn, models, "run", "--sample", "{start: '2020-02-01', end: '2020-04-01'}")
    assert "filters" in results["of_sample"]["message"]
    assert ".render()" in results["of_sample"]["message"]
    assert results["of_batch"]["status"] == "error"
    counts = "SELECT (SELECT count(*) FROM of_all), (SELECT count(*) FROM of_recent)"
    assert db.execute(counts).fetchone() == (300, 60)
