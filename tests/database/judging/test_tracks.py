import numpy as np
import pandas as pd
import psycopg
import pytest

import pglof
from pglof.spec.errors import LofError
from tests import shapes

JUMPS = [1, 150, 151, 152, 600]
TRACKS = {"time_column": "seen_at", "partition_by": ["ship"]}


def load_ships(connection):
    ship, seconds, lat, lon = shapes.voyages(np.random.default_rng(0), 4, 300, (10, 179.95))
    lat[np.array(JUMPS) - 1] += 1
    connection.execute(
        "CREATE TABLE ships AS SELECT id::int, 'S' || ship AS ship, to_timestamp(t) AS seen_at, "
        "lat, lon FROM unnest(%s::int[], %s::float8[], %s::float8[], %s::float8[]) "
        "WITH ORDINALITY AS u(ship, t, lat, lon, id)",
        [column.tolist() for column in (ship, seconds, lat, lon)],
    )
    connection.execute("ALTER TABLE ships ADD PRIMARY KEY (id)")
    return pd.DataFrame({"ship": ship, "seen_at": seconds, "lat": lat, "lon": lon})


def failures(client, source="ships", **arguments):
    found = client.call("check", source=source, **{**TRACKS, **arguments})
    return {row["id"]: (row["problem"], row["hint"], row["repair"]) for row in found}


@pytest.mark.filterwarnings("ignore:a step is a jump")
def test_sql_finds_the_jumps_that_a_frame_does(client):
    expected = pglof.check(load_ships(client.connection), **TRACKS)
    assert (expected.index + 1).tolist() == JUMPS
    assert failures(client) == {
        row.Index + 1: (row.problem, row.hint, row.repair and list(row.repair))
        for row in expected.itertuples()
    }
    assert [message.text[:38] for message in client.messages] == [
        "a step is a jump if it is faster than "
    ]
    assert failures(client, max_speed=1e5) == failures(client, ignore=["jump"]) == {}
    with pytest.raises(LofError, match="failed on 5 rows: 5 jump"):
        client.call("assert", source="ships", **TRACKS)


@pytest.mark.parametrize(
    "spelling",
    [
        "seen_at AT TIME ZONE 'Asia/Tokyo'",
        "seen_at - '2020-01-01'",
        "extract(epoch FROM seen_at)",
        "extract(epoch FROM seen_at)::int",
        "extract(epoch FROM seen_at)::bigint * 1000",
        "extract(epoch FROM seen_at)::bigint::text",
        "seen_at::text",
        """to_char(seen_at, 'YYYY-MM-DD"T"HH24:MI:SSOF')::varchar(30)""",
    ],
)
def test_every_spelling_of_time_gives_the_same_failures(db, spelling):
    load_ships(db)
    db.execute("UPDATE ships SET seen_at = NULL WHERE id = 40")
    db.execute(
        f'CREATE VIEW other AS SELECT id, ship, {spelling} AS "Seen_At", lat, lon FROM ships'
    )
    query = (
        "SELECT id, problem, lower(hint), repair FROM lof_check(%s, time_column => 'seen_at', "
        "partition_by => '{ship}')"
    )
    expected = db.execute(query, ["ships"]).fetchall()
    assert db.execute(query, ["other"]).fetchall() == expected
    assert [row[:2] for row in expected if row[0] not in JUMPS] == [(40, "missing")]


def test_times_that_are_no_times_are_missing_or_refused(client):
    load_ships(client.connection)
    client.sql("ALTER TABLE ships ADD day date, ADD said text, ADD flag boolean")
    client.sql("UPDATE ships SET day = seen_at, said = seen_at")
    client.sql("UPDATE ships SET day = 'infinity', said = '0000-00-00 00:00:00' WHERE id = 9")
    for name in ("day", "said"):
        assert failures(client, time_column=name)[9][0] == "missing"
    for name, message in {"flag": "is of type boolean", "ship": 'holds texts such as "S'}.items():
        with pytest.raises(LofError, match=message):
            failures(client, time_column=name)


@pytest.mark.parametrize("baseline", ["ships", "ships_lof"])
def test_a_baseline_is_each_things_history(client, baseline):
    load_ships(client.connection)
    client.sql("CREATE TABLE staging AS SELECT * FROM ships WHERE id % 300 = 0")
    client.sql("DELETE FROM ships WHERE id % 300 = 0")
    client.sql("UPDATE staging SET ship = 'new', lat = -lat WHERE id = 900")
    client.call("track", source="ships", k=5, partition_by=["ship"], value_column="id")
    assert failures(client, "staging") == {}
    assert list(failures(client, "staging", baseline=baseline)) == [600]
    client.sql("CREATE TABLE accepted AS SELECT lat, lon FROM staging WHERE id = 600")
    assert failures(client, "staging", baseline=baseline, accepted="accepted") == {}


def test_a_check_says_when_rows_look_like_tracks(client):
    load_ships(client.connection)
    hints = []
    for arguments in (
        {"source": "ships"},
        {"query": "SELECT ship, seen_at::text AS time, lat, lon FROM ships ORDER BY hashint4(id)"},
        {"source": "ships", "partition_by": ["ship"]},
        {"query": "SELECT ship, now() AS created_at, hashint4(id) AS ts, lat, lon FROM ships"},
    ):
        client.messages.clear()
        client.call("check", **arguments)
        hints.append([message.hint.partition("pass ")[2] for message in client.messages])
    assert hints == [
        ["time_column => 'seen_at', partition_by => ARRAY['ship']."],
        ["time_column => 'time', partition_by => ARRAY['ship']."],
        ["time_column => 'seen_at'."],
        [],
    ]


def test_the_notice_reads_only_what_the_caller_may(db, role):
    load_ships(db)
    reader, heard = role(), []
    db.execute(f"GRANT SELECT (id, lat, lon, seen_at) ON ships TO {reader.info.user}")
    reader.add_notice_handler(lambda notice: heard.append(notice.message_hint))
    assert reader.execute("SELECT count(*) FROM lof_check('ships')").fetchone()[0] > 0
    assert "ship'" not in str(heard)


def test_tracks_past_the_memory_limit_are_refused(db):
    db.execute("SET pglof.max_memory = '32MB'")
    with pytest.raises(psycopg.errors.OutOfMemory, match="the limit is 32 MB"):
        db.execute(
            "SELECT * FROM lof_check(query => 'SELECT t, t AS x, 0 AS y FROM "
            "generate_series(1, 400000) AS t', time_column => 't')"
        )
