"""The command line, the report, and computing in a client as on a managed host."""

from __future__ import annotations

import importlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from bench import data
from bench.harness import Bench, best, costs, figure, timed
from bench.scoring import scores
from pglof.client import Client
from pglof.install.installer import install

# Long keys, names, and cells of 10° and 2° as regions.
_NAMED = """
CREATE TABLE named AS SELECT md5(id::text) AS id, 'Site ' || id AS name, lat, lon,
       floor(lat / 10) || ' ' || floor(lon / 10) AS country,
       floor(lat / 2) || ' ' || floor(lon / 2) AS state
FROM sites;
ALTER TABLE named ADD PRIMARY KEY (id);
SELECT lof_track('named', 10)
"""


def _command(*arguments: str) -> float:
    command = [sys.executable, "-m", "pglof", *arguments]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return best(lambda: subprocess.run(command, check=False, **quiet))


def _calls(dsn: str) -> dict[str, float]:
    with Client(dsn) as client:
        client.call("scores", source="sites", k=10, top=1)
        scoring = best(lambda: client.call("scores", source="sites", k=10, top=100))
        tracking = timed(lambda: client.call("track", source="sites", k=10))
    return {"scoring": scoring, "tracking": tracking}


def _opening(report: Path) -> None:
    folder, browsers = report.parent, importlib.import_module("tests.support.browsers")
    for driver in (browsers.chromium(folder), browsers.firefox(folder, folder)):
        with driver:
            seconds = timed(partial(browsers.Page(driver, folder).open, report.as_uri()))
            figure(f"Opening it in {driver.name}", seconds)


def run(bench: Bench) -> None:
    figure("`pglof --help`", _command("--help"))
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report.html")
        for count in (1000, 100_000, 1_000_000):
            bench.load("sites", data.clustered(count))
            for name, more in (("scores", ["--format", "csv"]), ("check", [])):
                seconds = _command(name, "sites", "-k", "10", "--dsn", bench.dsn, *more)
                figure(f"`pglof {' '.join([name, *more])}`, {count:,} rows", seconds)
        for format in ("csv", "json"):
            seconds = _command(
                "scores", "sites", "-k", "10", "--dsn", bench.dsn, "--format", format
            )
            costs(
                f"`pglof scores` as {format}, 1M", seconds, "the query", bench.time(scores("sites"))
            )
        in_server = _calls(bench.dsn)
        bench.sql(_NAMED)
        bench.settle()
        for name, view in {"tracked 1M": "sites_lof", "with texts": "named_lof"}.items():
            seconds = _command("report", view, "-o", str(report), "--dsn", bench.dsn)
            size = report.stat().st_size / 1e6
            figure(f"`pglof report`, {name}", f"{seconds:.2f} s, {size:.1f} MB")
            _opening(report)
    bench.sql("DROP TABLE sites, named CASCADE")

    bench.sql("CREATE DATABASE managed")
    dsn = bench.server.dsn("managed")
    install(dsn, python=False)
    with Client(dsn) as client:
        Bench(bench.server, client.connection).load("sites", data.clustered(1_000_000))
    for name, seconds in _calls(dsn).items():
        costs(f"Without PL/Python, {name} 1M rows", seconds, "in the server", in_server[name])
    bench.sql("DROP DATABASE managed")
