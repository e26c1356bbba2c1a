"""check's verdicts, and its exit status when there is none."""

import signal
from xml.etree import ElementTree

import pytest

from pglof.client import Client


def test_the_exit_status_is_the_verdict(pglof):
    failed = pglof("check", "sites", code=1)
    assert failed.stdout.splitlines()[2].split()[:2] == ["61", "misplaced"]
    assert failed.stderr == "FAIL:  sites has 1 failing row (1 misplaced)\n"
    assert len(pglof.csv("check", "sites", "--max-failures", 1)) == 1
    assert pglof("check", "sites", "--ignore", "misplaced,outlier").stdout == ""
    pglof.sql("DELETE FROM sites WHERE id = 61")
    assert pglof("check", "sites").output == "PASS:  sites has 0 failing rows\n"
    assert "does not exist" in pglof("check", "no such", code=2).stderr


def test_regions_and_accepted_rows_are_options(pglof):
    pglof.sql(
        "ALTER TABLE sites RENAME kind TO country; UPDATE sites SET country = 'DE';"
        "INSERT INTO sites SELECT id + 100, lat - 8, lon - 15, 'ES' FROM sites WHERE id <= 60;"
        "UPDATE sites SET (lat, lon) = (40.2, -3.7) WHERE id = 61;"
        "CREATE TABLE passed AS SELECT id, lat, lon FROM sites WHERE id = 61"
    )
    assert "by country" in pglof("check", "sites", code=1).stderr
    [row] = pglof.json("check", "sites", "--regions", "country", code=1)
    assert (row["id"], row["problem"], row["repair"]) == (61, "wrong_region", None)
    assert pglof("check", "sites", "--regions", "").stdout == ""
    assert pglof("check", "sites", "--accepted", "passed").stdout == ""


def test_a_repair_is_written_in_every_format(pglof):
    assert pglof.json("check", "sites", code=1)[0]["repair"] == [48.25, 11.25]
    assert pglof.csv("check", "sites", code=1)[0]["repair"] == "[48.25, 11.25]"
    [feature] = pglof.json("check", "sites", format="geojson", code=1)["features"]
    assert feature["properties"]["repair"] == [48.25, 11.25]


def test_junit_is_written_on_a_failure_and_holds_any_key(pglof, tmp_path):
    pglof.sql("UPDATE sites SET kind = %s || id", "<é&\x01\uffff]]>")
    path = tmp_path / "check.xml"
    call = ("check", "sites", "--id-column", "kind", "--ignore", "pile", "-o", path)
    pglof(*call, code=1)
    suite = ElementTree.parse(path).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite)) == ("8", "1", 8)
    failure = suite.find("testcase[@name='misplaced']/failure")
    assert failure.text.startswith(r"key <é&\x01\uffff]]>61: ")
    pglof(*call, "--max-failures", 1)
    suite = ElementTree.parse(path).find("testsuite")
    assert (suite.get("failures"), suite.find("*/failure")) == ("0", None)
    assert suite.find("*/system-out").text == failure.text


def test_an_unexpected_exception_is_no_verdict(superuser, monkeypatch):
    monkeypatch.setattr(Client, "batches", lambda *_, **__: 1 / 0)
    assert "unexpected ZeroDivisionError" in superuser("check", "sites", code=2).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_query_and_leaves_no_file(pglof, tmp_path, number):
    pglof.add_endless_view()
    process = pglof.start("check", "endless", "-o", tmp_path / "check.csv")
    pglof.wait_for_sleepers(1)
    process.send_signal(number)
    assert (process.communicate(), process.returncode) == (("", "ERROR:  interrupted\n"), 2)
    pglof.wait_for_sleepers(0)
    assert list(tmp_path.iterdir()) == []


def test_times_and_values_are_options(pglof):
    pglof.sql("ALTER TABLE sites ADD seconds int, ADD price int")
    pglof.sql("UPDATE sites SET seconds = 600 * id, price = 100 + id % 7 + 900 * (id = 5)::int")
    tracks = ("check", "sites", "--time-column", "seconds")
    assert [(row["id"], row["problem"]) for row in pglof.json(*tracks, code=1)] == [(61, "jump")]
    assert pglof(*tracks, "--max-speed", 1e6).stdout == ""
    failed = pglof.json("check", "sites", "--value-column", "price", code=1)
    assert [(row["id"], row["problem"]) for row in failed] == [(5, "outlier"), (61, "misplaced")]
    summary, _, heading, *_ = pglof("explain", "sites", 5, "--value-column", "price").stdout.split(
        "\n"
    )
    assert "its price is 1,005; its 20 neighbours' median is 10" in summary
    assert heading.split() == ["key", "distance", "copies", "value", "lof"]
