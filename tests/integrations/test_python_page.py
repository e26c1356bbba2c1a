"""The examples of docs/python.md, run in page order."""

import re

import psycopg
import pytest


@pytest.mark.postgis
def test_the_examples_run(pytestconfig, monkeypatch, dsn, sites):
    for name, value in psycopg.conninfo.conninfo_to_dict(dsn).items():
        monkeypatch.setenv("PGDATABASE" if name == "dbname" else f"PG{name.upper()}", value)
    page = (pytestconfig.rootpath / "docs" / "python.md").read_text()
    names = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        exec(block, names)
    names["engine"].dispose()
    assert names["frame"].lof.idxmax() == 7
    assert len(names["layer"]) == 5
