"""What a report holds agrees with the SQL calls, for tables and for tracked views."""

from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner

from pglof.cli.commands.report import report
from pglof.client import Client
from pglof.database.reviewing import choosing, whole
from pglof.engine.runtime.resources import MemoryLimitError
from pglof.engine.scoring import model
from pglof.report import page
from pglof.spec.errors import LofError
from tests.support.tables import load


@pytest.fixture
def without_check(monkeypatch):
    """From then on, a report goes the way that it does past the memory limit."""

    def refuse(*_):
        raise MemoryLimitError("it needs too much")

    return lambda: monkeypatch.setattr(whole, "checked", refuse)


@pytest.fixture(params=["table", "tracked", "stored"])
def written(request, client, contents, without_check):
    """Reports on a table with these options: directly, through a view, or on its stored rows."""

    def write(table, top=None, **options):
        if request.param == "table":
            return contents(client, table, top=top, **options)
        view = client.call("track", source=table, **options).columns["view"][0]
        if request.param == "stored":
            without_check()
        return contents(client, view, top=top)

    return write


@pytest.fixture
def few_rows(monkeypatch):
    limits = {"WHOLE": 0, "FAILING": 6, "FLAGGED": 30, "HIGHEST": 10, "SAMPLE": 40}
    for name, limit in limits.items():
        monkeypatch.setattr(choosing, name, limit)


def over_each_stop(found):
    return [sum(n for n, _, band, *_ in found.tally if band > at) for at in range(len(found.stops))]


def count(found):
    return sum(entry[0] for entry in found.tally)


def failures(rows):
    return {row.key: (row.problem, row.hint) for row in rows if row.problem}


def checked(client, source, **options):
    found = client.call("check", source=source, **options)
    return {row["key"]: (row["problem"], row["hint"]) for row in found}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "loop"},
        {"k": 5, "k_max": 9, "threshold": 1.234},
        {"partition_by": ["kind"], "contamination": 0.05},
        {"duplicates": "collapse"},
        {"metric": "euclidean", "scale": "robust"},
        {"metric": "cosine", "method": "knn"},
        {"value_column": "price"},
    ],
    ids=str,
)
def test_it_agrees_with_the_calls(client, load_sites, written, options):
    load_sites(client.connection)
    client.sql("UPDATE sites SET lat = 50, lon = 10 WHERE id <= 6")
    client.sql("ALTER TABLE sites ADD price float8")
    client.sql("UPDATE sites SET price = nullif(id % 50, 49) + 10 + (id = 4)::int * 5000")
    client.sql("CLUSTER sites USING sites_pkey")
    found = written("sites", **options)
    scores = list(client.call("scores", source="sites", **options))
    lof, rows = (
        np.array([r["lof"] for r in scores], float),
        [found.by_key[r["key"]] for r in scores],
    )
    np.testing.assert_allclose([row.lof for row in rows], lof)
    assert [row.flagged for row in rows] == [bool(row["is_outlier"]) for row in scores]
    assert count(found) == len(found.rows) == 404
    assert over_each_stop(found) == [(lof > stop).sum() for stop in found.stops]
    assert sum(n for n, _, _, flag, *_ in found.tally if flag) == sum(r.flagged for r in rows)
    assert found.scoring["threshold"] in found.stops
    assert failures(found.rows) == (checked(client, "sites", **options) if found.problems else {})

    places = {str(row[0]): list(row[1:]) for row in client.sql("SELECT id, lat, lon FROM sites")}
    for key in ("401", "4"):
        (explained,) = client.call("explain", source="sites", key=key, **options)
        detail = found.by_key[key].detail
        assert detail["summary"] == explained["summary"]
        theirs = [neighbor["key"] for neighbor in explained["neighbors"]]
        assert [(row.key, row.values) for row in detail["neighbors"]] == [
            (key, places[key]) for key in theirs
        ]


def test_a_row_with_copies_is_not_its_own_neighbor(client, load_sites, written):
    load_sites(client.connection)
    client.sql("UPDATE sites SET lat = 50, lon = 10 WHERE id <= 3")
    found = written("sites")
    for key in "123":
        detail = found.by_key[key].detail
        assert key not in [row.key for row in detail["neighbors"]]
        assert "(2 at its own location)" in detail["summary"]


def test_a_large_source_gives_its_worst_rows_and_counts_them_all(
    client, load_sites, written, few_rows
):
    load_sites(client.connection)
    options = {"partition_by": ["kind"], "contamination": 0.05}
    found = written("sites", top=3, **options)
    scores = list(client.call("scores", source="sites", **options))
    assert {row["key"] for row in scores if row["is_outlier"]} < set(found.by_key)
    assert len(found.by_key) == len(found.rows) < 200
    assert 150 < np.mean([int(key) for key in found.by_key]) < 250
    assert sum(bool(row.detail and row.detail["neighbors"]) for row in found.rows) <= 3
    by_group = Counter()
    for n, *_, group in found.tally:
        by_group[found.facets[0]["values"][group]] += n
    assert by_group == {"a": 202, "b": 202}


def test_a_common_problem_crowds_out_no_other(client, load_sites, contents, few_rows):
    load_sites(client.connection)
    client.sql("UPDATE sites SET lat = -lat WHERE id <= 100")
    found, wanted = contents(client, "sites", top=1), checked(client, "sites")
    held = failures(found.rows)
    assert {problem for problem, _ in held.values()} == {problem for problem, _ in wanted.values()}
    # A failing row that is there for another reason is still shown to fail.
    assert held == {key: wanted[key] for key in found.by_key if key in wanted} != wanted
    assert sum(n for n, problem, *_ in found.tally if problem >= 0) == len(wanted)


def test_rows_have_their_names_and_regions(client, load_sites, name_sites, contents, few_rows):
    load_sites(client.connection)
    name_sites(client.connection)
    client.sql("UPDATE sites SET country = 'w.w. ' WHERE id = 7")
    found = contents(client, "sites")
    row = found.by_key["7"]
    assert (row.problem, row.facets) == ("wrong_region", {"country": "WW"})
    assert (found.isNamed, row.texts) == (True, {"name": "Zürich"})
    assert sum(each.facets == row.facets for each in found.rows) > 40
    found = contents(client, "sites", with_columns=["id", "kind"], regions=[])
    assert (found.isNamed, found.texts, found.facets) == (True, ["kind", "id"], [])
    assert contents(client, "sites", with_columns=[]).texts == []


def test_stored_rows_get_their_names(client, load_sites, name_sites, contents, without_check):
    load_sites(client.connection)
    name_sites(client.connection)
    client.call("track", source="sites")
    client.sql("UPDATE sites SET lat = 50 WHERE id = 401")
    without_check()
    found = contents(client, "sites_lof")
    assert (found.by_key["401"].texts, found.by_key["401"].values) == (
        {"name": "Site 401"},
        [-50, 10],
    )
    assert found.problems is None
    assert "no check" in found.warnings[0] and "is stale: 1 change is" in found.warnings[-1]


def test_past_the_memory_limit_a_tracked_view_still_gives_a_report(client, contents):
    load(client.connection, "sites", np.random.default_rng(0).uniform(0, 50, (40_000, 2)))
    client.call("track", source="sites", k=5)
    client.sql("SET pglof.max_memory = '8MB'")
    found = contents(client, "sites_lof", top=20)
    assert (found.problems, count(found)) == (None, 40_000)
    worst = max(found.rows, key=lambda row: row.lof)
    assert (int(worst.key),) == client.sql("SELECT id FROM sites_lof_outliers LIMIT 1").fetchone()
    assert len(worst.detail["neighbors"]) == 5
    with pytest.raises(LofError, match="limit is 8 MB"):
        contents(client, "sites")


def test_a_table_with_no_room_for_its_check_is_still_scored(
    client, load_sites, contents, without_check
):
    load_sites(client.connection)
    without_check()
    found = contents(client, "sites", with_columns=["kind"])
    assert (found.problems, found.warnings) == (
        None,
        ["This report has no check: it needs too much."],
    )
    assert (found.by_key["401"].flagged, found.by_key["401"].texts) == (1, {"kind": "a"})


def test_accepted_and_ignored_rows_pass(client, load_sites, contents):
    load_sites(client.connection)
    client.sql("CREATE TABLE seen AS SELECT * FROM sites WHERE id = 402")
    found = contents(client, "sites", accepted="seen", ignore=["missing"])
    assert sorted(failures(found.rows)) == ["401", "404"]
    assert (found.options["accepted"], found.options["ignore"]) == ("seen", ["missing"])


@pytest.mark.parametrize("baseline", ["sites", "sites_lof"])
def test_new_rows_are_judged_and_scored_against_a_baseline(client, load_sites, contents, baseline):
    load_sites(client.connection)
    client.sql("DELETE FROM sites WHERE id > 400")
    client.call("track", source="sites", partition_by=["kind"])
    load(client.connection, "staging", [(50, 10), (-50, 10), (50, 10)], ["a", "b", "c"])
    options = {"partition_by": ["kind"]}
    found = contents(client, "staging", baseline=baseline, **options)
    assert failures(found.rows) == checked(client, "staging", baseline=baseline, **options) != {}
    for row in client.call("predict_all", source=baseline, candidates="staging", **options):
        np.testing.assert_allclose(found.by_key[row["key"]].lof, row["lof"] or np.nan)
    detail = found.by_key["2"].detail
    assert f"scores {found.by_key['2'].lof:,.2f}" in detail["summary"]
    assert {(int(row.key) % 2, row.where) for row in detail["neighbors"]} == {(0, None)}
    client.sql("DELETE FROM sites WHERE id = 1")
    warnings = contents(client, "staging", baseline=baseline, **options).warnings
    assert ("is stale" in "".join(warnings)) == (baseline == "sites_lof")


def test_a_jump_comes_with_its_track(client, contents, few_rows):
    client.sql(
        "CREATE TABLE ships AS SELECT n AS id, n % 2 AS ship, n AS seen, "
        "50 + n / 1e4 + (n = 300)::int AS lat, 10 + n % 2 AS lon FROM generate_series(1, 900) AS n"
    )
    found = contents(client, "ships", time_column="seen", partition_by=["ship"])
    jump = found.by_key["300"]
    assert (jump.problem, jump.facets, jump.texts) == ("jump", {"ship": "0"}, {"seen": "300"})
    assert [found.by_key[str(300 + 2 * n)].step - jump.step for n in range(-12, 13)] == [
        *range(-12, 13)
    ]
    assert (found.scoring, found.details, count(found)) == (None, [], 900)


def test_infinite_scores_are_counted(client, load_sites, written):
    load_sites(client.connection)
    client.sql("UPDATE sites SET lat = 50, lon = 10 WHERE id <= 30")
    found = written("sites", duplicates="keep")
    infinite = client.call("scores", source="sites", duplicates="keep").columns["lof"].count(np.inf)
    assert (
        over_each_stop(found)[-1] == [row.lof for row in found.rows].count(np.inf) == infinite > 0
    )


@pytest.mark.parametrize("options", [{}, {"partition_by": ["kind"], "contamination": 0.1}], ids=str)
@pytest.mark.parametrize("columns", ["lat float8, lon float8", "v float8[]"])
def test_an_empty_source_gives_an_empty_report(client, written, columns, options):
    client.sql(f"CREATE TABLE nothing (id int PRIMARY KEY, kind text, city text, {columns})")
    found = written("nothing", **options)
    assert found.rows == found.tally == []


def test_a_small_group_is_unscored(client, load_sites, written):
    load_sites(client.connection)
    client.sql("UPDATE sites SET kind = NULL WHERE id = 1")
    found = written("sites", partition_by=["kind"])
    unscored = [found.by_key[key] for key in ("1", "403")]
    assert [(row.facets["kind"], row.is_drawn) for row in unscored] == [(None, 1), ("a", 0)]
    assert "its group has under 5 locations" in unscored[0].detail["summary"]


@pytest.mark.parametrize(
    ("selected", "key", "options", "kind"),
    [
        ("md5(id::text)::uuid AS id, point(lon, lat) AS p", "id", {}, "plane"),
        ("kind, id AS n, lat::numeric, lon::text", "kind, n", {}, "map"),
        ("date '2020-01-01' + id AS id, lat::real, lon::real", "id", {}, "map"),
        ("lat, lon", None, {}, "map"),
        ("(id * 1000)::money AS id, id > 9 AS b, lat, lon", None, {"partition_by": ["b"]}, "map"),
        ("id, lat AS depth", "id", {"columns": ["depth"]}, "line"),
        ("id, lat AS x, lon AS y, id % 2 AS z", "id", {}, "plane"),
        ("id, ARRAY[lat, lon, lat / 2, 1, id % 2] AS v", "id", {}, "components"),
        ("id, ARRAY[lat, lon, lat / 2, 1] AS v", "id", {"components": 2}, "components"),
        ("id, array_fill(lat, '{19}') || lon AS v", "id", {}, "components"),
    ],
)
def test_any_key_and_coordinates_will_do(client, load_sites, written, selected, key, options, kind):
    load_sites(client.connection)
    client.sql(f"CREATE TABLE other AS SELECT {selected} FROM sites")
    if key:
        client.sql(f"ALTER TABLE other ADD PRIMARY KEY ({key})")
    found = written("other", **options)
    (worst,) = client.call("scores", source="other", top=1, **options)
    assert found.projection["kind"] == kind
    assert found.by_key[worst["key"]].lof == pytest.approx(worst["lof"])
    assert np.isfinite([row.values for row in found.rows if row.is_drawn]).all()
    for row in found.rows[::40] + found.rows[-4:]:
        assert (
            len(client.connection.execute(f"SELECT FROM other WHERE {row.where}").fetchall()) == 1
        )


def test_the_check_and_the_scores_share_one_search(client, load_sites, contents, monkeypatch):
    load_sites(client.connection)
    searches, nearest = [], model.nearest
    monkeypatch.setattr(model, "nearest", lambda *given: searches.append(1) or nearest(*given))
    contents(client, "sites")
    assert len(searches) == 1
    # The check leaves this row out, and the scores do not.
    client.sql("UPDATE sites SET lat = 0, lon = 0 WHERE id = 5")
    (explained,) = client.call("explain", source="sites", key="401")
    assert contents(client, "sites").by_key["401"].lof == explained["lof"]


def test_a_stale_view_is_scored_as_its_table_is_now(client, load_sites, contents):
    load_sites(client.connection)
    client.call("track", source="sites", k=7)
    assert contents(client, "sites_lof").warnings == []
    client.sql("UPDATE sites SET lat = 50 WHERE id = 401")
    found = contents(client, "sites_lof")
    assert found.warnings[0].startswith("public.sites_lof is stale: 1 change is pending. This")
    assert (found.by_key["401"].values, found.options["k"]) == ([50, 10], 7)
    assert found.by_key["401"].lof < 2


def test_a_read_only_role_can_report(
    server, db, role, load_sites, name_sites, contents, without_check
):
    load_sites(db)
    name_sites(db)
    db.execute("SELECT lof_track('sites', contamination => 0.01)")
    name = role().info.user
    db.execute(f"GRANT SELECT (id, lat, lon) ON sites TO {name}")
    db.execute(f"ALTER ROLE {name} SET default_transaction_read_only = on")
    with Client(server.dsn(db.info.dbname, name)) as client:
        for source in ("sites", "sites_lof"):
            found = contents(client, source)
            assert (found.by_key["402"].problem, found.texts, found.facets) == ("outlier", [], [])
        without_check()
        assert sum(row.flagged for row in contents(client, "sites_lof").rows) == 4


def test_long_keys_make_for_fewer_rows_rather_than_a_larger_file(dsn, db, contents, path):
    db.execute(
        "CREATE TABLE wordy AS SELECT (SELECT string_agg(md5(n || '.' || m), '') "
        "FROM generate_series(1, 12) AS m) AS id, sin(n) + (n <= 3)::int * n * 20 AS lat, "
        "cos(n * 1.7) AS lon FROM generate_series(1, 30000) AS n"
    )
    with Client(dsn) as client:
        found = contents(client, "wordy")
        assert failures(found.rows) == checked(client, "wordy") != {}
    assert page.MAX_DATA_BYTES / 2 < path.stat().st_size < 10_000_000
    assert {len(row.key) for row in found.rows} == {384}
    assert len(found.rows) < count(found) == 30000


def test_the_file_has_room_for_the_most_data(client, load_sites, contents, path):
    load_sites(client.connection)
    contents(client, "sites", top=1)
    assert path.stat().st_size + page.MAX_DATA_BYTES < 10_000_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 500}, "needs at least 501"),
        ({"top": 0}, "top must be from 1 to 3,000"),
        ({"with_columns": ["nome"]}, 'column "nome" in --with does not exist'),
        ({"tiles": "https://example.org/tiles"}, "is not an address of tiles"),
        ({"tiles": "javascript:/{z}/{x}/{y}"}, "is not an address of tiles"),
        ({"tiles": "https://a; script-src */{z}/{x}/{y}"}, "is not an address of tiles"),
        ({"tiles": "https://a/{z}/{x}/{y}", "metric": "euclidean"}, "needs latitudes"),
    ],
)
def test_a_failure_leaves_an_earlier_report(client, load_sites, contents, path, options, message):
    load_sites(client.connection)
    path.write_text("earlier")
    with pytest.raises(LofError, match=message):
        contents(client, "sites", **options)
    assert path.read_text() == "earlier"


def test_the_command_writes_the_file_and_prints_its_name(dsn, db, load_sites, path):
    load_sites(db)
    flags = ["-k", "7", "--with", "kind", "--tiles", "https://{s}.example.org/{Z}/{x}/{y}{r}.png"]
    result = CliRunner().invoke(report, ["sites", "--dsn", dsn, *flags, "-o", str(path)])
    assert (result.exit_code, result.stdout) == (0, f"{path}\n")
    assert 'img-src data: https://a.example.org"' in path.read_text("utf-8")


def test_the_command_refuses_a_missing_directory_before_it_scores(path):
    result = CliRunner().invoke(report, ["sites", "-o", str(path / "below.html")])
    assert result.exit_code == 2
    assert "there is no directory" in result.stderr
