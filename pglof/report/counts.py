"""Count all the source's rows by kind, so that the page is exact under any filter and threshold."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pglof.database.reviewing.ledger import NONE, Ledger, Tally

# Forty round numbers that divide a decade almost evenly: Renard's series R40.
_DECADE = (
    *(100, 106, 112, 118, 125, 132, 140, 150, 160, 170, 180, 190, 200, 212, 224, 236, 250, 265),
    *(280, 300, 315, 335, 355, 375, 400, 425, 450, 475, 500, 530, 560, 600, 630, 670, 710, 750),
    *(800, 850, 900, 950),
)
_RATIOS = [float(f"{digits}e{power}") for power in range(-3, 4) for digits in _DECADE]
_PROBABILITIES = [at / 100 for at in range(100)]
# The column of a tally's kinds at which the facets start.
_FACETS = 3


def counts(ledger: Ledger, facet_codes: list[NDArray[np.int64]]) -> dict[str, Any]:
    """`facet_codes` has the sorted codes of the values that the file names. Others become NONE."""
    stops = _stops(ledger)
    kinds, totals = ledger.tally(stops)
    for column, codes in enumerate(facet_codes, _FACETS):
        places = np.searchsorted(codes, kinds[:, column])
        kinds[:, column] = np.where(np.isin(kinds[:, column], codes), places, NONE)
    return {
        "stops": stops.tolist(),
        "tally": np.column_stack(Tally.of(kinds, totals)[::-1]).tolist(),
    }


def _stops(ledger: Ledger) -> NDArray[np.float64]:
    """The values that the threshold can take, which also bound the bars of the histogram."""
    if ledger.settings is None:
        return np.empty(0)
    stops = _PROBABILITIES if ledger.settings.method.is_probability else _RATIOS
    return np.union1d(stops, [ledger.settings.threshold])
