"""Any encoding works, and no error leaves the interpreter corrupt."""

import json
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pglof.client import Client
from pglof.install.installer import install
from tests.support.backends import Backends
from tests.support.servers import administer, unique
from tests.support.smoke import value
from tests.support.tracked import make_sites, points

# The database's encoding, and that of the bytes which a client sends. SQL_ASCII keeps any.
ENCODINGS = [
    ("LATIN1", "utf8"),
    ("WIN1252", "utf8"),
    ("EUC_JP", "utf8"),
    ("SQL_ASCII", "utf8"),
    ("SQL_ASCII", "latin1"),
]


@contextmanager
def encoded_database(server, encoding, python=True):
    name = unique("test")
    administer(server.dsn(), f"CREATE DATABASE {{}} TEMPLATE template0 ENCODING '{encoding}'", name)
    try:
        install(server.dsn(name), python=python)
        yield server.dsn(name)
    finally:
        administer(server.dsn(), "DROP DATABASE {} WITH (FORCE)", name)


@pytest.fixture(scope="module", params=ENCODINGS, ids="-".join)
def encoded_dsn(request, server, kernels):
    with encoded_database(server, request.param[0]) as dsn:
        yield make_conninfo(dsn, client_encoding=request.param[1])


@pytest.fixture(scope="module")
def backends(encoded_dsn):
    kept = Backends()
    yield kept
    kept.close()


@pytest.fixture
def encoded(encoded_dsn, backends):
    with backends.connect(encoded_dsn) as connection, connection.transaction(force_rollback=True):
        connection.execute(PLACES)
        yield connection


PLACES = f"""
CREATE SCHEMA "Länder"; CREATE TYPE "Länder".größe AS ENUM ('klein', 'groß');
CREATE TABLE "Länder".städte (
    schlüssel text PRIMARY KEY, höhe float8, länge float8, größe "Länder".größe);
INSERT INTO "Länder".städte SELECT 'Zürich "' || id, lat, lon, 'groß' FROM ({points(1, 40)}) AS p;
INSERT INTO "Länder".städte VALUES ('Ärger', 60, 5, 'groß'), ('Öd', 1, 1, 'klein')
"""
SOURCE = """'"Länder".städte'"""
OPTIONS = "columns => '{höhe,länge}', partition_by => '{größe}'"


def assert_interpreter_sound(db):
    make_sites(db, table="good")
    for _ in range(20):
        assert value(db, "SELECT count(lof) FROM lof_scores('good', 5)") == 60
        assert value(db, "SELECT summary FROM lof_explain('good', 1, 5)").startswith("This row")


def test_names_and_keys_outside_ascii_are_scored(encoded):
    heard = []
    encoded.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    assert value(encoded, f"SELECT key FROM lof_scores({SOURCE}, 5, {OPTIONS})") == "Ärger"
    assert '1 of 42 rows in "städte" cannot be scored' in heard[0]
    failing = f"SELECT key FROM lof_check({SOURCE}, 5, {OPTIONS})"
    assert encoded.execute(failing).fetchall() == [("Ärger",), ("Öd",)]
    neighbors, contributions = encoded.execute(
        "SELECT neighbors::text, contributions::text "
        f"FROM lof_explain({SOURCE}, 'Ärger', 5, {OPTIONS})"
    ).fetchone()
    nearest = f"SELECT neighbor_key FROM lof_neighbors({SOURCE}, 5, {OPTIONS}) WHERE key = 'Ärger'"
    assert json.loads(neighbors)[0]["key"] == value(encoded, nearest)
    assert value(encoded, nearest).startswith('Zürich "')
    assert set(json.loads(contributions)) == {"höhe", "länge"}
    with pytest.raises(psycopg.errors.CheckViolation, match="Key Ärger: outlier"):
        encoded.execute(f"SELECT lof_assert({SOURCE}, 5, {OPTIONS})")


def test_a_query_and_degrees_outside_ascii_are_read(encoded):
    query = """SELECT schlüssel AS "ü", höhe || '°N' AS lat, länge || '°O' AS laengengrad
        FROM "Länder".städte WHERE größe = 'groß'"""
    call = "SELECT key FROM lof_scores(query => %s, id_column => 'ü')"
    assert encoded.execute(call, [query]).fetchone() == ("Ärger",)


@pytest.mark.parametrize("limit", ["1GB", "600kB"])
def test_names_and_keys_outside_ascii_are_tracked(encoded, limit):
    view = '"Länder"."städte_lof"'
    encoded.execute(
        f"""INSERT INTO "Länder".städte SELECT 'ß' || id, lat, lon, 'groß'
        FROM ({points(41, 3000)}) AS p;
        SET LOCAL pglof.max_memory = '{limit}'"""
    )
    encoded.execute(f"SELECT lof_track({SOURCE}, 5, {OPTIONS}, build => false)")
    encoded.execute(f"UPDATE pglof.owned SET tile_size = 32; SELECT lof_refresh({SOURCE})")
    encoded.execute("RESET pglof.max_memory")
    by_regions = (
        f"SELECT is_called FROM pglof_{value(encoded, 'SELECT id FROM pglof.visible')}.tile_ids"
    )
    assert value(encoded, by_regions) == (limit != "1GB")
    encoded.execute(
        """INSERT INTO "Länder".städte VALUES ('Müll', 80, 5, 'groß');
        DELETE FROM "Länder".städte WHERE schlüssel = 'Ärger'"""
    )
    assert value(encoded, f"SELECT view::text FROM lof_refresh({SOURCE})") == view
    assert value(encoded, "SELECT generation FROM pglof.visible") == 1
    fresh = encoded.execute("SELECT key, lof FROM lof_scores(%s)", [view]).fetchall()
    assert dict(encoded.execute(f"SELECT schlüssel, lof FROM {view}").fetchall()) == dict(fresh)
    assert fresh[0][0] == "Müll"
    assert value(encoded, "SELECT lof FROM lof_explain(%s, 'Müll')", [view]) == fresh[0][1]
    assert value(encoded, "SELECT lof_predict(%s, '{80,6}', partition => '{groß}')", [view]) > 1
    assert value(encoded, "SELECT is_fresh FROM lof_status") is True
    encoded.execute(f"SELECT lof_untrack({SOURCE})")


def test_errors_outside_ascii_read_well_and_harm_nothing(encoded):
    encoded.execute(
        f"""CREATE VIEW broken AS SELECT schlüssel::float8 AS x, 1 AS y FROM {SOURCE[1:-1]};
        CREATE FUNCTION fail() RETURNS int LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'plain' USING DETAIL = 'Größe', HINT = 'Ã¤'; END $$;
        CREATE VIEW hinted AS SELECT fail() AS x, 1 AS y"""
    )
    for call, message in (
        (f"lof_scores({SOURCE}, 5, columns => '{{hühe}}')", '"hühe" in columns does not exist'),
        ("lof_scores('broken')", 'double precision: "Zürich'),
        ("lof_track('broken')", 'double precision: "Zürich'),
        ("lof_scores('hinted')", "plain\nDETAIL:  Größe\nHINT:  Ã¤"),
        (f"lof_explain({SOURCE}, 'ü', columns => '{{höhe}}')", 'no row with the key "ü"'),
    ):
        with pytest.raises(psycopg.Error, match=message), encoded.transaction():
            encoded.execute(f"SELECT * FROM {call}")
    assert_interpreter_sound(encoded)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_client_computes_for_a_database_of_another_encoding(server, kernels, encoding):
    with encoded_database(server, encoding, python=False) as dsn, Client(dsn) as client:
        client.connection.execute(PLACES)
        options = {"k": 5, "columns": ["höhe", "länge"], "partition_by": ["größe"]}
        (view,) = client.call("track", source=SOURCE[1:-1], **options).columns["view"]
        client.connection.execute("""INSERT INTO "Länder".städte VALUES ('Müll', 80, 5, 'groß')""")
        client.call("refresh")
        top = value(
            client.connection, f"SELECT schlüssel FROM {view} WHERE höhe = 80 AND is_outlier"
        )
        assert top == "Müll" and "Müll" in client.call("scores", source=view, top=2).columns["key"]


@pytest.mark.postgis
def test_an_error_that_is_cut_in_mid_letter_harms_nothing(db):
    db.execute(
        "CREATE TABLE texts AS SELECT 1 AS id, 'Zürich' AS wkt;"
        "CREATE VIEW shapes AS SELECT id, wkt::geometry FROM texts"
    )
    for call in ("lof_scores('shapes')", "lof_track('shapes')") * 3:
        with pytest.raises(psycopg.errors.InternalError_, match="parse error - invalid geometry"):
            db.execute(f"SELECT * FROM {call}")
    assert_interpreter_sound(db)


def test_other_python_functions_still_decode_strictly(db):
    make_sites(db)
    db.execute(
        "CREATE FUNCTION decode_badly() RETURNS float8 LANGUAGE plpython3u "
        r"AS $$ return len(b'\xff'.decode()) $$;"
        "CREATE VIEW v AS SELECT decode_badly() AS x, lat AS y FROM sites"
    )
    for query in ("SELECT lof_scores('v')", "SELECT decode_badly()"):
        with pytest.raises(psycopg.Error, match="UnicodeDecodeError"):
            db.execute(query)


@pytest.mark.fresh
def test_a_call_from_a_parallel_query_is_refused_and_harms_nothing(server, db):
    make_sites(db)
    db.execute(
        "CREATE FUNCTION mislabelled() RETURNS bigint LANGUAGE plpgsql PARALLEL RESTRICTED "
        "AS $$ BEGIN RETURN (SELECT count(*) FROM lof_scores('sites', 5)); END $$"
    )
    forcing = "debug_parallel_query" if server.version >= 16 else "force_parallel_mode"
    db.execute(f"SET {forcing} = on")
    for _ in range(3):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="parallel query"):
            db.execute("SELECT mislabelled()")
    db.execute(f"RESET {forcing}")
    assert_interpreter_sound(db)
