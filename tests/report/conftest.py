"""A table with known mistakes, and ways to write a report and then read it or open it."""

import base64
import json
import re
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from pglof.client import Client
from pglof.report import write_report
from tests.support import browsers
from tests.support.tables import load


@pytest.fixture
def load_sites():
    """Rows 1 to 400 are ordinary. 401 has a flipped latitude, 402 is far, 403 and 404 unscored."""

    def create(connection):
        points = np.random.default_rng(1).uniform((48, 8), (52, 12), (400, 2)).round(4)
        rows = [*points, (-50, 10), (50, 30), (np.nan, 10), (120, 40)]
        load(connection, "sites", rows, ["a", "b"] * 202)

    return create


@pytest.fixture
def name_sites():
    """Gives the sites names and the countries WW and EE. Row 7, called Zürich, claims the other."""

    def alter(connection):
        connection.execute(
            "ALTER TABLE sites ADD name text, ADD country text;"
            "UPDATE sites SET lon = lon + 6 WHERE lon BETWEEN 10.0001 AND 12;"
            "UPDATE sites SET name = 'Site ' || id, "
            "country = CASE WHEN lon <= 10 THEN 'WW' ELSE 'EE' END;"
            "UPDATE sites SET name = 'Zürich', lat = 50.5, lon = 17, country = 'WW' WHERE id = 7"
        )

    return alter


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def contents(path):
    """Writes a report, and gives its data. Each row has its failure and its detail with it."""

    def write(client, source, **options):
        write_report(client, source, path, **options)
        packed = re.search('id="data">(.*?)</script>', path.read_text("utf-8"))[1]
        data = SimpleNamespace(**json.loads(zlib.decompress(base64.b64decode(packed))))
        data.rows = [_row(data, *row) for row in data.rows]
        everyone = data.rows + [_row(data, *row) for row in data.outsiders]
        for at, problem, hint, _, _, mend in data.failures:
            row = data.rows[at]
            row.problem, row.hint = data.problems[problem], hint
            row.repair, row.assignment = mend or (None, None)
        for detail in data.details:
            neighbors = [everyone[at] for at in detail["neighbors"]]
            data.rows[detail["row"]].detail = {**detail, "neighbors": neighbors}
        data.by_key = {row.key: row for row in data.rows}
        return data

    return write


def _row(data, key, lof, values, is_drawn, flagged=None, where=None, step=None, *more):
    facets = {
        facet["name"]: facet["values"][at] for facet, at in zip(data.facets, more, strict=False)
    }
    texts = dict(zip(data.texts, more[len(data.facets) :], strict=False))
    known = {"key": key, "lof": float(lof), "values": values, "is_drawn": is_drawn, "step": step}
    return SimpleNamespace(
        **known, flagged=flagged, where=where, facets=facets, texts=texts, problem=None, detail=None
    )


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    if request.param == "chromium":
        driver = browsers.chromium(downloads)
    else:
        driver = browsers.firefox(downloads, request.config.cache.mkdir("browsers"))
    with driver:
        yield browsers.Page(driver, downloads)


@pytest.fixture
def opened(browser, dsn, db, load_sites, path):
    """Writes a report and opens it. Any error, warning or refused request fails the test."""
    load_sites(db)

    def open_report(source="sites", size=browsers.DESKTOP, fragment="", **options):
        with Client(dsn) as client:
            write_report(client, source, path, **options)
        browser.open(path.as_uri() + fragment, size)
        return browser

    yield open_report
    troubles = browser.value("(localStorage.clear(), troubles)")
    assert not troubles
