"""The demo's tour, on the larger towns. tests/install/test_wheel.py runs the whole command."""

import pytest

from pglof import LofError
from pglof.cli import demo_table
from pglof.cli.commands.demo import tour

# The demo runs only in the private server, which has PL/Python.
pytestmark = pytest.mark.parametrize("client", ["in_server"], indirect=True)


def test_the_tour_can_be_taken_twice(client, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo_table, "SMALLEST_POPULATION", 15000)
    for report in (tmp_path / "first.html", tmp_path / "second.html"):
        tour(client, report)
        shown = capsys.readouterr().out
        assert "CC BY 4.0" in shown
        last = shown.partition("lof_check")[2]
        assert all(mistake.name in last for mistake in demo_table.MISTAKES.values())
        assert "km from the rest of country FR, among US" in last
        assert "<html" in report.read_text()
        stray = client.sql("SELECT is_outlier FROM sites_lof WHERE id = 0").fetchall()
        assert stray == [(True,)]
        client.sql("UPDATE sites SET lat = -lat WHERE name = 'Lisbon'")


def test_a_users_own_sites_are_left_alone(client, tmp_path):
    client.sql("CREATE TABLE sites AS SELECT 0 AS id")
    with pytest.raises(LofError, match="did not make"):
        tour(client, tmp_path / "report.html")
    assert client.sql("TABLE sites").fetchall() == [(0,)]
