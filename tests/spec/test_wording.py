"""A hint shows an argument or a call as its reader would type it."""

import shlex

import click
import numpy as np
import pytest

import pglof
from pglof.cli.options import Listed
from pglof.spec.errors import LofError
from pglof.spec.wording import Wording, spelled, spelled_call, worded_for
from tests.support.tables import load

NAMES = ["plain", "it's", 'a "b", c', " padded", "$(x) `y`"]


@pytest.mark.parametrize(
    ("reader", "argument", "call"),
    [
        (Wording.SQL, "k_max => 5", "lof_refresh('My sites', rebuild => true)"),
        (Wording.PYTHON, "k_max=5", "lof_refresh('My sites', rebuild=True)"),
        (Wording.COMMAND, "--k-max 5", "pglof refresh 'My sites' --rebuild"),
    ],
)
def test_each_reader_gets_its_own_spelling(reader, argument, call):
    with worded_for(reader):
        assert spelled(k_max=5) == argument
        assert spelled_call("refresh", "My sites", rebuild=True) == call


def test_any_names_come_back_through_a_shell():
    with worded_for(Wording.COMMAND):
        flag, value = shlex.split(spelled(columns=NAMES))
    assert (flag, Listed(click.STRING).convert(value, None, None)) == ("--columns", NAMES)


def test_any_names_come_back_through_sql(db):
    db.execute("CREATE FUNCTION echo(columns text[]) RETURNS text[] RETURN columns")
    assert db.execute(f"SELECT echo({spelled(columns=NAMES)})").fetchone() == (NAMES,)


def test_an_array_gets_a_hint_for_python():
    with pytest.raises(LofError, match="pass metric='euclidean'"):
        pglof.lof(np.eye(2), metric="haversine", scale="minmax")


def test_the_wording_reaches_the_server_and_ends_with_the_call(client):
    load(client.connection, "sites", np.eye(2))
    with worded_for(Wording.COMMAND), pytest.raises(LofError, match="pass --metric euclidean"):
        client.call("scores", source="sites", scale="minmax")
    with pytest.raises(LofError, match="pass metric => 'euclidean'"):
        client.call("scores", source="sites", scale="minmax")
