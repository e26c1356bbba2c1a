"""Databases that the real 0.1.0 made, and dumps of them, upgrade whole."""

import re
import subprocess
import sys

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pglof.client import Client
from pglof.install.installer import install
from pglof.install.uninstaller import uninstall
from pglof.spec.errors import LofError
from tests.support.servers import administer, create_role, database
from tests.support.smoke import value
from tests.support.tables import assert_equals_fresh
from tests.support.tracked import add, builds, leftovers, make_sites, points, status, stored

pytestmark = pytest.mark.upgrade

RELEASE = "004a7bc"
# Each tracked view: its source, and the options of `pglof track`.
TRACKED = {
    "sites_lof": ("sites", "-k 5"),
    "ranged": ("sites", "-k 3 --k-max 6 --contamination 0.1 --duplicates collapse"),
    "scaled": ("sites", "-k 4 --metric euclidean --scale robust --method loop"),
    "parted_lof": ("parted", "-k 4 --method simplified"),
    "spots_lof": ("spots", "-k 4 --partition-by kind"),
    "viewed_lof": ("viewed", "-k 4"),
    "secured_lof": ("secured", "-k 4"),
}
MINE = {
    "on_scores": "SELECT id, lof FROM sites_lof",
    "on_outliers": "SELECT id FROM ranged_outliers",
    "on_neighbors": "SELECT id, neighbor_id FROM parted_lof_neighbors",
    "on_status": "SELECT view::text, rows, outliers, pending_changes, options FROM lof_status",
}
MINE_IN_SERVER = {
    "on_lof_scores": "SELECT * FROM lof_scores('sites', 5, top => 9)",
    "on_lof_neighbors": "SELECT * FROM lof_neighbors('sites', 2)",
    "on_lof_tune": "SELECT * FROM lof_tune('sites', '{3,4}', '{0.1}')",
    "far": "SELECT id, lat + 10 * id AS lat, lon FROM sites WHERE id <= 3",
    "on_lof_check": "SELECT * FROM lof_check('far', baseline => 'sites_lof')",
    "on_lof_explain": "SELECT lof, left(summary, 20), neighbors FROM lof_explain('sites_lof', 7)",
    "on_lof_predict": "SELECT lof_predict('spots_lof', '{45,5}', partition => '{a}')",
    "on_lof_predict_all": "SELECT * FROM lof_predict_all('sites_lof', 'parted')",
}


@pytest.fixture(scope="session")
def release(pytestconfig, tmp_path_factory):
    """Runs the released command, from this repository's history."""
    home = tmp_path_factory.mktemp("release")
    url = f"pglof @ git+{pytestconfig.rootpath.as_uri()}@{RELEASE}"
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*uv, "--no-deps", "--target", home, url], check=True)

    def run(dsn, *command):
        # A folder comes first on the path of a module that is run in it.
        done = subprocess.run(
            [sys.executable, "-m", "pglof", *command, "--dsn", dsn],
            cwd=home,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


class Old:
    """A database of the release's, with a role that owns its tables and one that reads them."""

    def __init__(self, server, name, in_server):
        self.server, self.name, self.in_server = server, name, in_server
        self.owner, self.reader = create_role(server, "owner"), create_role(server, "reader")
        self.installer = server.user if in_server else self.owner
        self.views = {**MINE, **(MINE_IN_SERVER if in_server else {})}

    def populate(self, release):
        dsn = self.server.dsn(self.name, self.owner)
        assert "pglof 0.1.0 is installed" in release(
            self.server.dsn(self.name, self.installer), "install", "--max-memory=1GB"
        )
        with psycopg.connect(dsn, autocommit=True) as db:
            for table in ("sites", "parted", "secured"):
                make_sites(db, table=table, partitioned=table == "parted")
            db.execute(
                "CREATE DOMAIN kind AS varchar(5); CREATE VIEW viewed AS TABLE sites;"
                "CREATE TABLE spots (id text PRIMARY KEY, place point, kind kind);"
                f"INSERT INTO spots SELECT id, point(lat, lon), 'a' FROM ({points(1, 60)}) AS p;"
                "ALTER TABLE secured ENABLE ROW LEVEL SECURITY"
            )
            for view, (source, options) in TRACKED.items():
                release(dsn, "track", source, "--name", view, *options.split())
            for view, query in self.views.items():
                db.execute(f"CREATE VIEW {view} AS {query}")
            db.execute(
                f"GRANT SELECT ON sites, parted, spots, {', '.join(self.views)} TO {self.reader};"
                f"GRANT UPDATE ON sites_lof TO {self.reader}; REVOKE ALL ON scaled FROM PUBLIC"
            )
            change(db, 61)

    def contents(self, name):
        """All that the owner and the reader see."""
        seen = {}
        suffixed = [view + end for view in TRACKED for end in ("", "_outliers", "_neighbors")]
        for role in (self.owner, self.reader):
            with psycopg.connect(self.server.dsn(name, role), autocommit=True) as db:
                for view in [*suffixed, *self.views]:
                    try:
                        seen[role, view] = stored(db, f"(SELECT v::text FROM {view} AS v) AS r")
                    except psycopg.errors.InsufficientPrivilege:
                        seen[role, view] = "denied"
        return seen

    def assert_carries_on(self, name):
        with Client(self.server.dsn(name, self.owner)) as client:
            db = client.connection
            assert "next lof_refresh is a rebuild" in status(db, "problem", "ranged")
            for key in (62, 63):
                change(db, key)
                before = builds(db, "spots_lof")
                client.call("refresh")
                for view in TRACKED.keys() - {"viewed_lof"}:
                    assert_equals_fresh(client, view)
            assert (builds(db, "spots_lof"), len(stored(db, "viewed_lof"))) == (before, 63)
            client.call("track", source="sites", name="new")
            db.execute(f"DROP VIEW {', '.join(self.views)}")
            for source in {source for source, _ in TRACKED.values()}:
                client.call("untrack", source=source)
            assert leftovers(db) == []


def change(db, key):
    for table in ("sites", "parted", "secured"):
        add(db, key, table=table)
    db.execute("INSERT INTO spots VALUES (%s, point(45, %s), 'a')", [str(key), key])


@pytest.fixture(scope="module", params=["in_server", "in_client"])
def old(request, server, kernels, release):
    with database(server) as name:
        made = Old(server, name, request.param == "in_server")
        administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", name, made.owner)
        made.populate(release)
        made.before = made.contents(name)
        yield made


@pytest.fixture
def name(server, old):
    """A copy of the old database, for this test alone."""
    with database(server, old.name) as copy:
        administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", copy, old.owner)
        yield copy


def restored(server, old, name, path, *options):
    server.account.make_directory(path)
    server.run("pg_dump", "--format=custom", "--file", path / "dump", *options, old)
    return server.run("pg_restore", "-d", name, path / "dump", check=False)


def test_a_database_upgrades_whole(server, old, name):
    assert old.before[old.reader, "scaled"] == "denied" != old.before[old.reader, "sites_lof"]
    with pytest.raises(LofError, match=r"has pglof 0\.1\.0"):
        Client(server.dsn(name))
    installed = install(server.dsn(name, old.installer)).installation
    assert (installed.version, installed.max_memory) == ("0.2.0", 1 << 30)
    assert old.contents(name) == old.before
    if old.in_server:
        with psycopg.connect(server.dsn(name, old.reader), autocommit=True) as db:
            assert value(db, "SELECT count(*) FROM lof_refresh()") == 4
    old.assert_carries_on(name)


LARGE = {
    "globe": "-k 6",
    "banded": "-k 3 --k-max 5 --contamination 0.05 --partition-by kind --duplicates keep",
    "plane": "-k 5 --metric euclidean --threshold 1.2",
    "wide": "-k 4 --columns v",
}


def test_tiles_that_refreshes_have_grown_and_thinned_convert_whole(server, old, name, release):
    dsn = server.dsn(name, old.owner)
    fill = (
        "INSERT INTO big SELECT id, nullif(round(lat::numeric - 45, 2) * sign(id %% 301), 0), lon "
        "* (id %% 50 > 0)::int - 5, id %% 3, ARRAY[lat, -lon, id %% 7, 0, 1e-120] FROM ({}) AS p"
    )

    def contents():
        with psycopg.connect(dsn, autocommit=True) as db:
            relations = [view + end for view in LARGE for end in ("", "_outliers", "_neighbors")]
            if old.in_server:
                relations += [f"lof_predict_all('{view}', 'moved')" for view in LARGE]
            relations.append("(SELECT view::text, rows, outliers, pending_changes FROM lof_status)")
            return [stored(db, f"(SELECT v::text FROM {each} AS v) AS r") for each in relations]

    with psycopg.connect(dsn, autocommit=True) as db:
        db.execute(
            "CREATE TABLE big (id int PRIMARY KEY, lat numeric, lon real, kind int, v float8[])"
        )
        db.execute(fill.format(points(1, 2500)), [])
        db.execute(
            "CREATE TABLE moved AS SELECT id, lat + 0.003 AS lat, lon, kind, v FROM big LIMIT 99"
        )
        for view, options in LARGE.items():
            named = [] if view == "wide" else ["--columns", "lat,lon"]
            release(dsn, "track", "big", "--name", view, *named, *options.split())
        db.execute(fill.format(points(2501, 2515)), [])
        db.execute("DELETE FROM big WHERE id % 90 = 1")
        release(dsn, "refresh", "big")
        db.execute("UPDATE big SET lat = 3 WHERE id = 2")
    before = contents()
    install(server.dsn(name, old.installer))
    assert contents() == before
    with Client(dsn) as client:
        for _ in range(2):
            client.call("refresh", source="big")
            for view in LARGE:
                assert_equals_fresh(client, view)
            client.connection.execute(
                "UPDATE big SET lon = lon + 0.1, v[1] = v[1] + 0.1 WHERE id % 500 = 3"
            )


def test_upgraded_storage_equals_fresh_storage(server, old, name):
    def described(number):
        text = server.run("pg_dump", "--schema-only", f"--schema=pglof_{number}", name).stdout
        text = text.replace(f"pglof_{number}", "N").replace(f"({number})", "(N)")
        # The trigger function is written anew by the first refresh. Names and targets may differ.
        text = re.sub(r"(?s)CREATE FUNCTION.*?END\$\$;|CONSTRAINT \w+ (?=NOT)", "", text)
        lines = re.sub(r"STATISTICS [1-9]\d*", "STATISTICS", text).splitlines()
        return sorted(line for line in lines if "restrict " not in line and "--" not in line)

    install(server.dsn(name, old.installer))
    with Client(server.dsn(name, old.owner)) as client:
        client.call("track", source="sites", k=5, name="fresh")
        for end in ("", "_outliers", "_neighbors"):
            printed = "SELECT regexp_replace(pg_get_viewdef(%s), 'pglof_.|guard...', '', 'g')"
            views = [value(client.connection, printed, [v + end]) for v in ("sites_lof", "fresh")]
            assert views[0] == views[1]
        assert described(1) == described(len(TRACKED) + 1)
        modes = (
            "SELECT string_agg(tgenabled::text, '') FROM pg_trigger WHERE tgname = 'pglof_4_row'"
        )
        assert sorted(value(client.connection, modes)) == ["A", "R", "R"]


def test_one_owners_damaged_storage_stops_no_upgrade(server, old, name):
    with psycopg.connect(server.dsn(name, old.owner), autocommit=True) as db:
        db.execute("UPDATE pglof_1.tiles SET data = ''; DROP TABLE pglof_3.directory CASCADE")
    install(server.dsn(name, old.installer))
    with Client(server.dsn(name, old.owner)) as client:
        db = client.connection
        assert "never built" in status(db, "problem") and stored(db) == []
        assert "record is missing" in status(db, "problem", "scaled")
        client.call("untrack", source="scaled")
        client.call("refresh")
        assert_equals_fresh(client, "sites_lof")


def test_a_view_that_took_x_for_latitude_is_mended_by_a_refresh(server, old, name, release):
    dsn = server.dsn(name, old.owner)
    with psycopg.connect(dsn, autocommit=True) as db:
        db.execute("CREATE TABLE xy (id int PRIMARY KEY, x_wgs84 numeric, y_wgs84 text)")
        db.execute("INSERT INTO xy SELECT id, lon, lat FROM sites")
        release(dsn, "track", "xy", "--columns", "x_wgs84,y_wgs84", "--metric", "haversine")
        before = db.execute("SELECT id, x_wgs84, y_wgs84, lof FROM xy_lof ORDER BY id").fetchall()
    install(server.dsn(name, old.installer))
    with Client(dsn) as client:
        with pytest.raises(LofError, match="another length, order"):
            client.call("explain", source="xy_lof", key="7")
        client.call("refresh", source="xy")
        assert_equals_fresh(client, "xy_lof")
        query = "SELECT id, x_wgs84, y_wgs84, lof FROM xy_lof ORDER BY id"
        after = client.connection.execute(query).fetchall()
    assert [row[:3] for row in after] == [row[:3] for row in before]
    assert after != before


def test_an_upgraded_schema_equals_a_fresh_one(server, old, name):
    def schema(dbname):
        install(server.dsn(dbname, old.installer))
        options = ["--schema-only", "--schema=pglof", r"--exclude-table=pglof.*_[0-9]+"]
        text = server.run("pg_dump", *options, dbname).stdout
        return [line for line in text.splitlines() if "restrict " not in line]

    with database(server) as fresh:
        administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", fresh, old.owner)
        install(server.dsn(fresh, old.installer), max_memory="1GB")
        assert schema(name) == schema(fresh)


def test_a_dump_restores_and_upgrades(server, old, shared_path):
    with database(server) as name:
        administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", name, old.owner)
        assert restored(server, old.name, name, shared_path / "dumps").returncode == 0
        install(server.dsn(name, old.installer))
        assert old.contents(name) == old.before
        old.assert_carries_on(name)


def test_a_dump_whose_catalog_does_not_load_keeps_its_views(
    server, old, name, release, shared_path
):
    with psycopg.connect(server.dsn(name, old.owner), autocommit=True) as db:
        db.execute("CREATE MATERIALIZED VIEW m AS SELECT id, lat, lon FROM sites GROUP BY id")
    release(server.dsn(name, old.owner), "track", "m")
    before, path = old.contents(name), shared_path / "dumps"
    for loads_again in (False, True):
        with database(server) as copy:
            administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", copy, old.owner)
            assert 'table "tracked"' in restored(server, name, copy, path).stderr
            if loads_again:
                options = ["--data-only", "--schema=pglof", "--table=tracked"]
                server.run("pg_restore", *options, "-d", copy, path / "dump")
            install(server.dsn(copy, old.installer))
            if loads_again:
                assert old.contents(copy) == before
                continue
            with Client(server.dsn(copy, old.owner)) as client:
                client.call("refresh")
                problems = client.status().columns["problem"]
                assert len(problems) == 8 and all("record is missing" in p for p in problems)
                client.call("untrack", source="m")
                client.call("track", source="m")


def test_a_dump_of_the_schema_alone_upgrades(server, old, shared_path):
    with database(server) as name:
        administer(server.dsn(), "ALTER DATABASE {} OWNER TO {}", name, old.owner)
        restored(server, old.name, name, shared_path / "dumps", "--schema-only")
        install(server.dsn(name, old.installer))
        with Client(server.dsn(name, old.owner)) as client:
            add(client.connection, 1, 30, "secured")
            assert len(client.call("scores", source="secured")) == 30
            assert "lof_track again" in status(client.connection, "problem", "secured_lof")
            client.call("untrack", source="secured")
            client.call("track", source="secured")
            assert_equals_fresh(client, "secured_lof")


def test_an_upgrade_undoes_a_redirection_and_closes_what_was_open(server, old, name):
    with psycopg.connect(server.dsn(name, old.owner), autocommit=True) as db:
        db.execute(
            "UPDATE pglof.owned SET view = 'secured' WHERE view = 'sites_lof'::regclass;"
            "UPDATE pglof.owned SET reads = '{NULL}' WHERE view = 'scaled'::regclass;"
            "ALTER TABLE parted ENABLE ROW LEVEL SECURITY"
        )
    install(server.dsn(name, old.installer))
    with Client(server.dsn(name, old.owner)) as client:
        add(client.connection, 62, table="parted")
        assert len(client.call("scores", source="secured")) == 61
        assert status(client.connection, "source::text") == "sites"
        assert "record is missing" in status(client.connection, "problem", "scaled")
    with psycopg.connect(make_conninfo(server.dsn(name), options="-c role=pg_read_all_data")) as db:
        assert stored(db, "pglof_4.rows") == []
        assert value(db, "SELECT count(*) = 2 AND count(keys) = 0 FROM pglof.changes_4")
        identity = "SELECT relreplident FROM pg_class WHERE oid = 'pglof_5.rows'::regclass"
        assert value(db, identity) == "d"


def test_this_client_can_uninstall_the_release(server, old, name):
    with psycopg.connect(server.dsn(name), autocommit=True) as db:
        db.execute(f"DROP VIEW {', '.join(old.views)}")
        assert uninstall(server.dsn(name, old.installer), drop_tracked=True)
        assert value(db, "SELECT count(*) FROM pg_namespace WHERE nspname ~ 'pglof'") == 0
