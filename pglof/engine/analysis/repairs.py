"""Find the swap or the change of sign that would make a suspect row ordinary."""

from __future__ import annotations

import numpy as np

from pglof.engine.metrics import with_signed_longitudes
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import in_portions, resources
from pglof.engine.scoring.baseline import Baseline, RowScores, in_portion_order, predict

# A repair must bring a row's neighbours this many times nearer.
NEARER = 5.0
# Each repair's name, whether it swaps the coordinates, and the signs that it then gives them.
_REPAIRS = {
    "swap latitude and longitude": (True, 1, 1),
    "flip the sign of latitude": (False, -1, 1),
    "flip the sign of longitude": (False, 1, -1),
    "flip both signs": (False, -1, -1),
}
# The memory for one trial's coordinates and scores. Its search plans its own.
_TRIAL_BYTES = 250
# The memory for a hint's text, and for its entry in a dictionary.
_HINT_BYTES = 250


def repair_hints(
    baseline: Baseline, coordinates: Floats, groups: Index, scores: RowScores
) -> dict[int, str]:
    """A hint for each row that scores over the usual threshold, and would not if repaired."""
    suspect = baseline.fitted.settings.method.threshold
    rows, each = np.flatnonzero(scores.lof > suspect), len(_REPAIRS) * _TRIAL_BYTES
    if not len(rows):
        return {}
    rows = in_portion_order(baseline, coordinates, groups, rows, each)

    def trials(some: slice) -> dict[int, str]:
        return _try_repairs(baseline, coordinates, groups, scores, rows[some], suspect)

    hints: dict[int, str] = {}
    for found in in_portions(trials, len(rows), each):
        resources().plan(_HINT_BYTES * len(found), "writing a hint for each misplaced row")
        hints |= found
    return hints


def as_pair(point: Floats) -> str:
    return f"({point[0]:.15g}, {point[1]:.15g})"


def _try_repairs(
    baseline: Baseline,
    coordinates: Floats,
    groups: Index,
    scores: RowScores,
    rows: Ints,
    suspect: float,
) -> dict[int, str]:
    given = with_signed_longitudes(coordinates[rows])
    # Adding 0.0 turns a flipped zero, which would print as -0, back into 0.
    tried = np.stack(
        [(given[:, ::-1] if swap else given) * signs + 0.0 for swap, *signs in _REPAIRS.values()],
        axis=1,
    )
    after = predict(baseline, tried.reshape(-1, 2), np.repeat(groups[rows], len(_REPAIRS)))[0]
    k_distance = after.k_distance.reshape(-1, len(_REPAIRS))
    fits = (after.lof.reshape(k_distance.shape) <= suspect) & (
        k_distance <= scores.k_distance[rows, None] / NEARER
    )
    names, hints = list(_REPAIRS), {}
    for at in np.flatnonzero(fits.any(axis=1)):
        best_first = [r for r in np.argsort(k_distance[at], kind="stable") if fits[at, r]]
        hints[int(rows[at])] = "; or ".join(
            f"{names[r]}: {as_pair(tried[at, r])}" for r in best_first
        )
    return hints
