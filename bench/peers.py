"""The ways that people compute LOF today, each on every core and with its best settings."""

from __future__ import annotations

from typing import Any

import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import LocalOutlierFactor

from pglof.engine.runtime.kernels import Floats


def unit_vectors(degrees: Floats) -> Floats:
    latitude, longitude = np.radians(degrees).T
    out = np.cos(latitude)
    return np.column_stack([out * np.cos(longitude), out * np.sin(longitude), np.sin(latitude)])


def scikit(points: Floats, k: int = 10, algorithm: str = "kd_tree", **options: Any) -> Any:
    return LocalOutlierFactor(k, algorithm=algorithm, n_jobs=-1, **options).fit(points)


def scikit_haversine(degrees: Floats) -> Any:
    return scikit(np.radians(degrees), algorithm="ball_tree", metric="haversine")


def scipy_lof(degrees: Floats, k: int = 10) -> Floats:
    """Queried and scored in tree order, which keeps the cache warm."""
    points = unit_vectors(degrees)
    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
    chords, index = tree.query(points[tree.indices], k + 1, workers=-1)
    place = np.empty_like(tree.indices)
    place[tree.indices] = np.arange(len(place))
    scores: Floats = numpy_lof(_arcs(chords), place[index])[place]
    return scores


def pykdtree_lof(degrees: Floats, k: int = 10) -> Floats:
    points = unit_vectors(degrees)
    chords, index = KDTree(points).query(points, k + 1)
    return numpy_lof(_arcs(chords), index)


def _arcs(chords: Floats) -> Floats:
    return 2 * np.arcsin(chords / 2)


def numpy_lof(distances: Floats, index: Any) -> Floats:
    """Each point is the first of its own neighbours."""
    distances, index = distances[:, 1:], index[:, 1:]
    with np.errstate(divide="ignore", invalid="ignore"):
        lrd = 1 / np.maximum(np.ascontiguousarray(distances[:, -1])[index], distances).mean(axis=1)
        scores: Floats = lrd[index].mean(axis=1) / lrd
    return scores
