"""A table with known mistakes, and a way to write a report and read its data back."""

import json
import re

import numpy as np
import pytest

from pglof.report import write_report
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
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def contents(path):
    def write(client, source, **options):
        write_report(client, source, path, **options)
        return json.loads(re.search('id="data">(.*?)</script>', path.read_text("utf-8"))[1])

    return write
