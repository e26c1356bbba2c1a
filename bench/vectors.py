"""Embeddings, beside the fastest exact searches in many dimensions."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

import pglof
from bench import data, peers
from bench.harness import Bench, best, costs, faster, figure, timed
from bench.scoring import scores

K = 10
_SHAPES = ((50_000, 32), (50_000, 128), (30_000, 384), (20_000, 768))
# Past this many dimensions, a k-d tree takes minutes.
_MOST_FOR_A_TREE = 32


def _intelex(vectors: Any) -> Any:
    from sklearnex.neighbors import LocalOutlierFactor

    return -LocalOutlierFactor(K, algorithm="brute").fit(vectors).negative_outlier_factor_


def _scikit(vectors: Any) -> Any:
    return -peers.scikit(vectors, K, "brute").negative_outlier_factor_


def _faiss(vectors: Any) -> Any:
    # Its own copy of OpenBLAS is old, and takes a new processor for a very old one unless told.
    known = (each["architecture"] for each in threadpool_info() if "architecture" in each)
    os.environ.setdefault("OPENBLAS_CORETYPE", next(known, ""))
    import faiss

    squares, index = faiss.knn(vectors, vectors, K + 1)
    return peers.numpy_lof(np.sqrt(np.maximum(squares, 0)), index)


def _nanoflann(vectors: Any) -> Any:
    import napf

    squares, index = napf.KDT(vectors, nthread=-1).knn_search(vectors, K + 1, nthread=-1)
    return peers.numpy_lof(np.sqrt(squares), index)


def _peers(dimensions: int) -> dict[str, Callable[[Any], Any]]:
    found: dict[str, Callable[[Any], Any]] = {
        "Faiss + NumPy": _faiss,
        "scikit-learn": _scikit,
    }
    if find_spec("sklearnex"):
        found["scikit-learn-intelex"] = _intelex
    if dimensions <= _MOST_FOR_A_TREE:
        found["nanoflann + NumPy"] = _nanoflann
    return found


def run(bench: Bench) -> None:
    for count, dimensions in _SHAPES:
        vectors = data.embeddings(count, dimensions)
        for name, peer in _peers(dimensions).items():
            # Each peer has a process to itself, since their thread pools slow each other down.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                theirs = process.submit(
                    _measured, peer, vectors, pglof.lof(vectors, K).lof
                ).result()
            faster(f"{count:,} x {dimensions}", best(partial(pglof.lof, vectors, K)), name, theirs)

    _load(bench, vectors)
    for name, statement in {
        "SQL, `vector(768)`": scores("vectors"),
        "SQL, `real[]`": scores("arrays"),
    }.items():
        costs(name, *_in_turns(partial(bench.sql, statement), partial(pglof.lof, vectors, K)))
    cosine = partial(pglof.lof, vectors, K, "cosine", method="knn")
    costs("`cosine` and `knn`", *_in_turns(cosine, partial(pglof.lof, vectors, K)))
    _tracked(bench)
    bench.sql("DROP TABLE vectors, arrays, drafts CASCADE; SELECT pglof.sweep()")
    figure("2,000 one-hot rows at k = 1", best(partial(pglof.lof, np.eye(2000), 1), 2))


def _measured(peer: Callable[[Any], Any], vectors: Any, expected: Any) -> float:
    """The peers compute in float32, and so now and then take another neighbour."""
    assert np.median(np.abs(peer(vectors) / expected - 1)) < 1e-5
    return best(partial(peer, vectors), 1 if peer is _nanoflann else 2)


def _in_turns(work: Callable[[], object], plain: Callable[[], object]) -> tuple[float, str, float]:
    """The two take turns, so that a change in the machine's load affects both."""
    ours, theirs = np.min([(timed(work), timed(plain)) for _ in range(7)], axis=0)
    return ours, "`pglof.lof`", theirs


def _tracked(bench: Bench) -> None:
    scoring = bench.time(scores("vectors"))
    bench.sql("CREATE TABLE drafts AS SELECT id, v + v AS v FROM vectors LIMIT 5000")
    predicting = f"SELECT count(lof) FROM lof_predict_all('vectors', 'drafts', k => {K})"
    untracked = bench.time(predicting)
    tracking = bench.time(f"SELECT lof_track('vectors', {K})", 1)
    costs("`lof_track`, `vector(768)`", tracking, "`lof_scores`", scoring)
    tracked = bench.time(predicting.replace("'vectors'", "'vectors_lof'"))
    costs("`lof_predict_all`, 5,000 against them, tracked", tracked, "untracked", untracked)


def _load(bench: Bench, vectors: Any) -> None:
    bench.sql("CREATE TABLE arrays (id serial PRIMARY KEY, v real[])")
    with bench.db.cursor().copy("COPY arrays (v) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["float4[]"])
        for vector in vectors:
            copy.write_row([vector.tolist()])
    bench.sql(f"CREATE TABLE vectors AS SELECT id, v::vector({vectors.shape[1]}) FROM arrays")
    bench.sql("ALTER TABLE vectors ADD PRIMARY KEY (id)")
    bench.settle()
