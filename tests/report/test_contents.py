"""What a report holds agrees with the SQL calls, for tables and for tracked views."""

import numpy as np
import pytest
from click.testing import CliRunner

from pglof.cli.commands.report import report
from pglof.client import Client
from pglof.engine import pipeline
from pglof.report import contents as gathering
from pglof.report import page
from pglof.spec.errors import LofError


@pytest.fixture(params=["table", "tracked"])
def written(request, client, contents):
    """Reports on a table with these options, directly or through a tracked view."""

    def write(table, top=None, **options):
        if request.param == "table":
            return contents(client, table, top=top, **options)
        view = client.call("track", source=table, **options).columns["view"][0]
        return contents(client, view, top=top)

    return write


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
    client.sql("UPDATE sites SET price = nullif(id % 50, 49) + 10 + (id = 2)::int * 5000")
    found = written("sites", **options)
    scores = [r for r in client.call("scores", source="sites", **options) if r["lof"] is not None]
    lof, rows = np.array([row["lof"] for row in scores]), found["highest"]["rows"]
    assert rows["keys"] == [row["key"] for row in scores]
    assert rows["lof"] == pytest.approx(lof)
    assert rows["flagged"] == [row["is_outlier"] for row in scores]
    assert found["totals"] == {"rows": 404, "scored": len(lof), "outliers": sum(rows["flagged"])}

    bars = found["histogram"]
    assert bars["over"] == [(lof > stop).sum() for stop in bars["stops"]]
    assert bars["counts"] == np.histogram(lof.clip(min=bars["edges"][0]), bars["edges"])[0].tolist()
    assert found["threshold"] in bars["stops"]

    details = {
        key: detail
        for section in (found["highest"], found["unscored"])
        for key, detail in zip(section["rows"]["keys"], section["details"], strict=True)
    }
    assert {key: (d["problem"], d["hint"]) for key, d in details.items() if "problem" in d} == {
        row["key"]: (row["problem"], row["hint"])
        for row in client.call("check", source="sites", **options)
    }
    neighbors = found["highest"]["neighbors"]
    for key in ("401", "2"):
        (explained,) = client.call("explain", source="sites", key=key, **options)
        assert details[key]["summary"] == explained["summary"]
        assert [neighbors["keys"][at] for at in details[key]["neighbors"]] == [
            neighbor["key"] for neighbor in explained["neighbors"]
        ]
    places = {str(row[0]): list(row[1:]) for row in client.sql("SELECT id, lat, lon FROM sites")}
    assert neighbors["values"] == [places[key] for key in neighbors["keys"]]


def test_a_large_source_gives_its_highest_scores_and_a_sample(
    client, load_sites, written, monkeypatch
):
    monkeypatch.setattr(gathering, "HIGHEST", 50)
    monkeypatch.setattr(gathering, "SAMPLE", 100)
    load_sites(client.connection)
    found = written("sites", top=7)
    highest, sample = (found[name]["rows"]["keys"] for name in ("highest", "sample"))
    assert highest == client.call("scores", source="sites", top=50).columns["key"]
    assert len(set(sample) - set(highest)) == len(sample) == 100
    assert 150 < np.mean([int(key) for key in sample]) < 250
    assert len(found["highest"]["details"]) == 7
    assert sum(found["histogram"]["counts"]) == 402


def test_a_sample_is_drawn_even_where_scores_tie(client, written, monkeypatch):
    monkeypatch.setattr(gathering, "HIGHEST", 10)
    client.sql("CREATE TABLE ring AS SELECT n AS id, n % 3 AS x FROM generate_series(1, 90) AS n")
    found = written("ring", k=2, columns=["x"], duplicates="keep")
    keys = found["highest"]["rows"]["keys"] + found["sample"]["rows"]["keys"]
    assert sorted(map(int, keys)) == list(range(1, 91))


def test_infinite_scores_come_first_and_are_counted(client, load_sites, written):
    load_sites(client.connection)
    client.sql("UPDATE sites SET lat = 50, lon = 10 WHERE id <= 30")
    found = written("sites", duplicates="keep")
    infinite = client.call("scores", source="sites", duplicates="keep").columns["lof"].count(np.inf)
    assert found["histogram"]["infinite"] == infinite > 0
    assert found["highest"]["rows"]["lof"][:infinite] == ["Infinity"] * infinite
    assert sum(found["histogram"]["counts"]) == 402


@pytest.mark.parametrize("options", [{}, {"partition_by": ["kind"], "contamination": 0.1}], ids=str)
@pytest.mark.parametrize("columns", ["lat float8, lon float8", "v float8[]"])
def test_an_empty_source_gives_an_empty_report(client, written, columns, options):
    client.sql(f"CREATE TABLE nothing (id int PRIMARY KEY, kind text, {columns})")
    found = written("nothing", **options)
    assert found["totals"] == {"rows": 0, "scored": 0, "outliers": 0}
    assert not any(found["histogram"]["counts"])


def test_a_small_group_is_listed_as_unscored(client, load_sites, written):
    load_sites(client.connection)
    client.sql("UPDATE sites SET kind = NULL WHERE id = 1")
    client.sql("UPDATE sites SET kind = 'alone' WHERE id = 403")
    unscored = written("sites", partition_by=["kind"])["unscored"]
    assert unscored["rows"]["groups"] == ["NULL", "alone", "b"]
    assert unscored["rows"]["drawable"] == [1, 0, 0]
    assert [d["problem"] for d in unscored["details"]] == [
        "too_few_points",
        "missing",
        "out_of_range",
    ]


@pytest.mark.parametrize(
    ("selected", "key", "options", "kind"),
    [
        ("md5(id::text)::uuid AS id, point(lon, lat) AS p", "id", {}, "plane"),
        ("kind, id AS n, lat::numeric, lon::text", "kind, n", {}, "map"),
        ("date '2020-01-01' + id AS id, lat::real, lon::real", "id", {}, "map"),
        ("lat, lon", None, {}, "map"),
        ("id, lat AS depth", "id", {"columns": ["depth"]}, "line"),
        ("id, lat AS x, lon AS y, id % 2 AS z", "id", {}, "plane"),
        ("id, ARRAY[lat, lon, lat / 2, 1, id % 2] AS v", "id", {}, "components"),
        ("id, ARRAY[lat, lon, lat / 2, 1] AS v", "id", {"components": 2}, "components"),
    ],
)
def test_any_key_and_coordinates_will_do(client, load_sites, written, selected, key, options, kind):
    load_sites(client.connection)
    client.sql(f"CREATE TABLE other AS SELECT {selected} FROM sites")
    if key:
        client.sql(f"ALTER TABLE other ADD PRIMARY KEY ({key})")
    found = written("other", **options)
    (worst,) = client.call("scores", source="other", top=1, **options)
    assert found["projection"]["kind"] == kind
    assert found["highest"]["rows"]["keys"][0] == worst["key"]
    assert np.isfinite(found["highest"]["rows"]["values"]).all()


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("ST_Point(lon, lat, 4326)", "map"),
        ("ST_Point(lon, lat, 4326)::geography", "map"),
        ("ST_Point(lat, lon, 3857)", "plane"),
        ("ARRAY[lat, lon]::vector", "plane"),
    ],
)
@pytest.mark.postgis
def test_extension_types_will_do(dsn, db, load_sites, contents, value, kind):
    load_sites(db)
    db.execute(f"CREATE VIEW shapes AS SELECT id, {value} AS place FROM sites WHERE id < 403")
    db.execute("SELECT lof_track('shapes')")
    with Client(dsn) as client:
        for source in ("shapes", "shapes_lof"):
            found = contents(client, source)
            assert found["projection"]["kind"] == kind
            assert found["highest"]["rows"]["values"][0] == [-50, 10]


def test_a_tracked_view_is_scored_again_only_for_the_check(
    client, load_sites, contents, monkeypatch
):
    load_sites(client.connection)
    client.call("track", source="sites")
    fits, fit = [], pipeline.fit
    monkeypatch.setattr(
        pipeline, "fit", lambda *given, **named: fits.append(1) or fit(*given, **named)
    )
    assert contents(client, "sites_lof", threshold=1.1)["threshold"] == 1.1
    assert len(fits) == 1
    contents(client, "sites")
    assert len(fits) == 1 + 2


def test_a_stale_view_is_shown_as_it_was_refreshed(client, load_sites, contents):
    load_sites(client.connection)
    client.call("track", source="sites")
    assert contents(client, "sites_lof")["freshness"]["is_fresh"]
    client.sql("UPDATE sites SET lat = 50 WHERE id = 401")
    found = contents(client, "sites_lof")
    assert (found["freshness"]["is_fresh"], found["freshness"]["pending_changes"]) == (False, 1)
    assert found["highest"]["rows"]["values"][0] == [-50, 10]
    assert "as of its last refresh" in client.messages[-1].text


def test_a_read_only_role_can_report(server, db, role, load_sites, contents):
    load_sites(db)
    db.execute("SELECT lof_track('sites')")
    name = role().info.user
    db.execute(f"GRANT SELECT (id, lat, lon) ON sites TO {name}")
    db.execute(f"ALTER ROLE {name} SET default_transaction_read_only = on")
    with Client(server.dsn(db.info.dbname, name)) as client:
        for source in ("sites", "sites_lof"):
            assert contents(client, source)["highest"]["details"][0]["problem"] == "misplaced"


def test_long_keys_make_for_fewer_rows_rather_than_a_larger_file(dsn, db, contents, path):
    db.execute(
        "CREATE TABLE wordy AS SELECT n || repeat('<', 200) AS id, sin(n) AS lat, cos(n * 1.7) AS "
        "lon FROM generate_series(1, 30000) AS n"
    )
    with Client(dsn) as client:
        found = contents(client, "wordy")
    assert page.MAX_DATA_BYTES / 2 < path.stat().st_size < 10_000_000
    highest = found["highest"]
    assert {len(key) for key in highest["rows"]["keys"]} == {gathering.LETTERS}
    assert sum(found["histogram"]["counts"]) == 30000
    for place, detail in zip(highest["rows"]["values"], highest["details"], strict=False):
        nearest = highest["neighbors"]["values"][detail["neighbors"][0]]
        metres = 111_195 * np.hypot(*np.subtract(place, nearest))
        assert metres == pytest.approx(detail["distances"][0], rel=0.01)


def test_a_failure_leaves_an_earlier_report_alone(client, load_sites, contents, path):
    load_sites(client.connection)
    path.write_text("earlier")
    with pytest.raises(LofError, match="needs at least 501"):
        contents(client, "sites", k=500)
    with pytest.raises(LofError, match="top must be from 1 to 3,000"):
        contents(client, "sites", top=0)
    assert path.read_text() == "earlier"


def test_the_command_writes_the_file_and_prints_its_name(dsn, db, load_sites, path):
    load_sites(db)
    result = CliRunner().invoke(report, ["sites", "--dsn", dsn, "-k", "7", "-o", str(path)])
    assert (result.exit_code, result.stdout) == (0, f"{path}\n")
    assert '"k":7' in path.read_text("utf-8")


def test_the_command_refuses_a_missing_directory_before_it_scores(path):
    result = CliRunner().invoke(report, ["sites", "-o", str(path / "below.html")])
    assert result.exit_code == 2
    assert "there is no directory" in result.stderr
