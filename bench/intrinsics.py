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
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple
from unittest import mock

import pglof
from bench import data
from pglof.engine.runtime import simd

K, RUNS = 10, 7
TREE, PRODUCTS = "1M clustered points in 2-D", "50,000 points in 32-D"
POINTS = {TREE: partial(data.clustered, 1_000_000), PRODUCTS: partial(data.blobs, 50_000, 32)}
USED_FOR = {
    "scan_leaf": [TREE],
    "sift": [TREE, PRODUCTS],
    "prefetch": [TREE],
    "lowest_bit": [TREE, PRODUCTS],
    "at_most": [PRODUCTS],
}


class Measured(NamedTuple):
    seconds: float
    digest: str


def measure(replaced: str | None, works: list[str]) -> dict[str, Measured]:
    """Time each kind of work in this process, which must not have imported the searches yet."""
    if any(name.startswith("pglof.engine.search.") for name in sys.modules):
        raise RuntimeError("the searches have already imported the real intrinsics")
    if replaced:
        twins = importlib.import_module("tests.support.plain_simd")
        setattr(simd, replaced, getattr(twins, replaced))
    products = importlib.import_module("pglof.engine.search.product_search").search_products
    measured = {}
    for work in works:
        score = partial(pglof.lof, POINTS[work](), k=K)
        result = score()  # The first call compiles the kernels, and is not timed.
        if work == PRODUCTS and not products.signatures:
            raise RuntimeError(f"{work} no longer use the search by matrix products")
        stages = b"".join(stage.tobytes() for stage in (result.lof, result.k_distance, result.lrd))
        seconds = min(timeit.repeat(score, number=1, repeat=RUNS))
        measured[work] = Measured(seconds, hashlib.sha256(stages).hexdigest())
    return measured


def measure_apart(replaced: str | None, works: list[str]) -> dict[str, Measured]:
    """Numba's cache cannot tell a twin from its intrinsic, so no two versions may share a cache."""
    with (
        tempfile.TemporaryDirectory(prefix="pglof-intrinsics-") as cache,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(measure, replaced, works).result()


def main(names: list[str]) -> None:
    if not set(names) <= set(USED_FOR):
        sys.exit(f"Name any of: {', '.join(USED_FOR)}")
    real = measure_apart(None, [w for w in POINTS if any(w in USED_FOR[name] for name in names)])
    print("| Intrinsic | Work | With it | With its twin | Ratio |\n|---|---|---|---|---|")
    for name in names:
        for work, twin in measure_apart(name, USED_FOR[name]).items():
            if twin.digest != real[work].digest:
                sys.exit(f"The twin of {name} changes the scores of {work}")
            times = f"{real[work].seconds:.3g} s | {twin.seconds:.3g} s"
            ratio = twin.seconds / real[work].seconds
            print(f"| `{name}` | {work} | {times} | {ratio:.2f}x |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(USED_FOR))
