"""A server with default settings to measure on, a stopwatch, and the table of results."""

from __future__ import annotations

import io
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psycopg

from pglof.engine.runtime.kernels import Floats
from pglof.engine.warm import warm
from pglof.install.installer import install
from pglof.server import Server

_COPY_HEADER, _COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


@dataclass
class Bench:
    server: Server
    db: psycopg.Connection[Any]

    @property
    def dsn(self) -> str:
        return self.server.dsn()

    def sql(self, statement: str) -> list[Any]:
        cursor = self.db.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []

    def time(self, statement: str, runs: int = 3) -> float:
        return best(lambda: self.sql(statement), runs)

    def load(self, name: str, points: Floats) -> None:
        """A table (id, lat, lon), in place of any of that name and its tracked views."""
        self.sql(f"DROP TABLE IF EXISTS {name} CASCADE; SELECT pglof.sweep()")
        self.sql(f"CREATE TABLE {name} (id bigint, lat float8, lon float8)")
        self.copy_in(name, np.arange(1, len(points) + 1), *points.T)
        self.sql(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
        self.settle(name)

    def settle(self, name: str = "") -> None:
        """Leave no vacuum or checkpoint to start during the next measurement."""
        self.sql(f"VACUUM ANALYZE {name}")
        self.sql("CHECKPOINT")

    def copy_in(self, table: str, *columns: Any) -> None:
        """Binary COPY of 8-byte columns, the quickest way for a client to store them."""
        rows = np.empty(len(columns[0]), _copy_layout([column.dtype.kind for column in columns]))
        rows["count"] = len(columns)
        for at, column in enumerate(columns):
            rows[f"length{at}"], rows[f"value{at}"] = 8, column
        with self.db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)".encode()) as copy:
            for data in (_COPY_HEADER, rows.tobytes(), _COPY_TRAILER):
                copy.write(data)

    def fetch(self, table: str, columns: str = "lat, lon", count: int = 2) -> tuple[Any, Floats]:
        """Ids and float8 columns by binary COPY, the quickest way for a client to get them."""
        buffer = io.BytesIO()
        statement = f"COPY (SELECT id, {columns} FROM {table}) TO STDOUT (FORMAT binary)"
        with self.db.cursor().copy(statement.encode()) as copy:
            buffer.writelines(copy)
        body = buffer.getbuffer()[len(_COPY_HEADER) : -len(_COPY_TRAILER)]
        rows = np.frombuffer(body, _copy_layout(["i", *"f" * count]))
        values = [rows[f"value{at}"].astype(float) for at in range(1, count + 1)]
        return rows["value0"].astype(np.int64), np.column_stack(values)

    @contextmanager
    def new_connection(self) -> Iterator[Bench]:
        with psycopg.connect(self.dsn, autocommit=True) as db:
            yield Bench(self.server, db)

    def peak_megabytes(self) -> float:
        """The most memory that this connection's backend has held, shared buffers included."""
        return peak_megabytes(self.db.info.backend_pid)


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


def _copy_layout(kinds: list[str]) -> list[tuple[str, str]]:
    layout = [("count", ">i2")]
    for at, kind in enumerate(kinds):
        layout += [(f"length{at}", ">i4"), (f"value{at}", f">{kind}8")]
    return layout


@contextmanager
def started() -> Iterator[Bench]:
    warm()
    with tempfile.TemporaryDirectory(prefix="pglof-bench-") as directory:
        Path(directory).chmod(0o755)
        server = Server(Path(directory))
        try:
            server.start(18, postgis=True)
            install(server.dsn())
            with psycopg.connect(server.dsn(), autocommit=True) as db:
                db.execute("CREATE EXTENSION postgis; CREATE EXTENSION vector; SELECT pglof.warm()")
                yield Bench(server, db)
        finally:
            server.stop("immediate")


def best(work: Callable[[], object], runs: int = 3) -> float:
    return min(timed(work) for _ in range(runs))


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _shown(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def faster(work: str, ours: float, peer: str, theirs: float) -> None:
    print(f"| {work} | {_shown(ours)} | {peer} | {_shown(theirs)} | {theirs / ours:.1f}x faster |")


def costs(work: str, ours: float, plain: str, theirs: float) -> None:
    ratio = f"{ours / theirs:.2f}x the time"
    print(f"| {work} | {_shown(ours)} | {plain} | {_shown(theirs)} | {ratio} |")


def figure(work: str, value: float | str) -> None:
    print(f"| {work} | {value if isinstance(value, str) else _shown(value)} | | | |")
