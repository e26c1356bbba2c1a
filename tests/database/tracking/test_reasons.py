"""A refresh that falls back to a rebuild says why, and any other says nothing."""

import pytest

from pglof.database.tracking.reasons import Reason
from tests.support.tracked import add, builds, make_sites, points

ONE_MORE = f"INSERT INTO sites {points(61, 61)}"
CASES = {
    Reason.ALTERED: f"TRUNCATE sites; INSERT INTO sites {points(1, 60)}",
    Reason.UNSEEN: "ALTER TABLE sites DISABLE TRIGGER USER",
    Reason.UPGRADED: "UPDATE pglof.owned SET fingerprint = NULL",
    Reason.NOT_LOGGED: "INSERT INTO pglof.changes_{id} VALUES (1, NULL)",
    Reason.UNFINISHED: "CREATE UNLOGGED TABLE pglof_{id}.scratch_9 ()",
    Reason.TOO_MANY: f"INSERT INTO sites {points(61, 200)}",
    Reason.DAMAGED: f"UPDATE pglof_{{id}}.lists SET copies = 'x'; {ONE_MORE}",
    Reason.INVALID: "INSERT INTO pglof.changes_{id} VALUES (1, ARRAY['{{one}}'])",
    Reason.NULL_KEY: "INSERT INTO pglof.changes_{id} VALUES (1, ARRAY['{{NULL}}'])",
}


def refreshed(client, **arguments):
    """Whether the refresh was a rebuild, and what it said."""
    before = builds(client.connection)
    client.messages.clear()
    client.call("refresh", source="sites", **arguments)
    return builds(client.connection) != before, [message.text for message in client.messages]


def because(reason):
    return True, [f"public.sites_lof is rebuilt, because {reason.value}"]


def test_each_cause_of_a_rebuild_is_named(client):
    for reason, statements in CASES.items():
        make_sites(client.connection)
        client.call("track", source="sites", k=5)
        (number,) = client.sql("SELECT id FROM pglof.visible WHERE view IS NOT NULL").fetchone()
        client.sql(statements.format(id=number))
        assert refreshed(client) == because(reason)
        client.call("untrack", source="sites")
        client.sql("DROP TABLE sites")


@pytest.mark.parametrize("options", [{"method": "loop"}, {"metric": "euclidean", "components": 1}])
def test_options_that_depend_on_every_row_are_named(client, options):
    make_sites(client.connection)
    client.call("track", source="sites", k=5, **options)
    assert refreshed(client) == (False, [])
    add(client.connection, 61)
    assert refreshed(client) == because(Reason.NOT_LOCAL)


def test_a_first_build_a_change_and_a_requested_rebuild_say_nothing(client):
    make_sites(client.connection)
    client.call("track", source="sites", k=5, build=False)
    assert refreshed(client) == (True, [])
    add(client.connection, 61)
    assert refreshed(client) == (False, [])
    assert refreshed(client, rebuild=True) == (True, [])
