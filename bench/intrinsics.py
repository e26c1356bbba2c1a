"""What each intrinsic gains: `pglof.lof` as it is, and with that intrinsic's plain twin instead.

Run `python -m bench.intrinsics`, optionally with the names of some intrinsics. It needs no
database. Each version runs in its own process, with an empty kernel cache that is then deleted.
"""

from __future__ import annotations

import hashlib
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple
from unittest import mock

import pglof
from bench import data
from pglof.engine.runtime import simd

K, RUNS = 10, 7
PLANE, TREE = "1M clustered points in 2-D", "200,000 points in 5-D"
LARGE, PRODUCTS = "5M clustered points in 2-D", "50,000 points in 32-D"
POINTS = {
    PLANE: partial(data.clustered, 1_000_000),
    LARGE: partial(data.clustered, 5_000_000),
    TREE: partial(data.blobs, 200_000, 5),
    PRODUCTS: partial(data.blobs, 50_000, 32),
}
USED_FOR = {
    "sift": [PLANE, TREE],
    "scan_leaf": [PLANE, TREE],
    "multiply": [PRODUCTS],
    "prefetch": [LARGE],
}


class Measured(NamedTuple):
    seconds: float
    digest: str


def prepare(replaced: str | None) -> None:
    """Put a twin in its intrinsic's place, before the searches import the intrinsic by name."""
    if any(name.startswith("pglof.engine.search.") for name in sys.modules):
        raise RuntimeError("the searches have already imported the real intrinsics")
    if replaced:
        twins = importlib.import_module("tests.support.plain_simd")
        setattr(simd, replaced, getattr(twins, replaced))


def measure(work: str) -> Measured:
    points = POINTS[work]()
    started = time.perf_counter()
    result = pglof.lof(points, k=K)
    seconds = time.perf_counter() - started
    products = sys.modules["pglof.engine.search.pair_search"].record_sure
    if work == PRODUCTS and not products.signatures:
        raise RuntimeError(f"{work} no longer use the search by products")
    stages = b"".join(stage.tobytes() for stage in (result.lof, result.k_distance, result.lrd))
    return Measured(seconds, hashlib.sha256(stages).hexdigest())


@contextmanager
def version(replaced: str | None) -> Iterator[ProcessPoolExecutor]:
    """Numba's cache cannot tell a twin from its intrinsic, so no two versions may share a cache."""
    with (
        tempfile.TemporaryDirectory(prefix="pglof-intrinsics-") as directory,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        # The process starts at the first submit, and inherits the environment of that moment.
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=directory):
            process.submit(prepare, replaced).result()
        yield process


def compare(name: str, work: str, real: ProcessPoolExecutor, twin: ProcessPoolExecutor) -> None:
    """The two versions take turns, so that a change in the machine's load affects both."""
    runs = [each.submit(measure, work).result() for _ in range(1 + RUNS) for each in (real, twin)]
    if len({run.digest for run in runs}) > 1:
        sys.exit(f"The twin of {name} changes the scores of {work}")
    timed = [run.seconds for run in runs[2:]]  # The first run of each compiles the kernels.
    ours, plain = min(timed[::2]), min(timed[1::2])
    print(f"| `{name}` | {work} | {ours:.3g} s | {plain:.3g} s | {plain / ours:.2f}x |", flush=True)


def main(names: list[str]) -> None:
    if not set(names) <= set(USED_FOR):
        sys.exit(f"Name any of: {', '.join(USED_FOR)}")
    print("| Intrinsic | Work | With it | With its twin | Gain |\n|---|---|---|---|---|")
    with version(None) as real:
        for name in names:
            with version(name) as twin:
                for work in USED_FOR[name]:
                    compare(name, work, real, twin)


if __name__ == "__main__":
    main(sys.argv[1:] or list(USED_FOR))
