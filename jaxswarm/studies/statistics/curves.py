"""Progress over evaluations, worked out from a study's parts without holding them all in memory."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxswarm.studies.statistics.statistics import quantiles
from jaxswarm.studies.storing.store import Part

# Only this many trials of a method on a problem keep their history. They place a quantile to within 1%.
CURVE_TRIALS = 10_000
_ECDF_POINTS = 200


def convergence(parts: Sequence[Part], band: tuple[float, float]) -> pd.DataFrame:
    """The median of the best error so far, and two other quantiles, at each sampled evaluation count."""
    kept = [part for part in parts if part.first < CURVE_TRIALS]
    if not kept:
        return pd.DataFrame(columns=["nfev", "low", "median", "high"], dtype=float)
    errors = np.concatenate([part.matrix("history")[: max(0, CURVE_TRIALS - part.trials.start)] for part in kept])
    low, median, high = quantiles(errors, [band[0], 0.5, band[1]])
    return pd.DataFrame({"nfev": kept[0].notes()["history_nfev"], "low": low, "median": median, "high": high})


def runtime_ecdf(parts: Sequence[tuple[Part, int]], longest: float) -> pd.DataFrame:
    """The share of (trial, target) pairs reached, against evaluations per dimension. Each part comes with its dim."""
    grid = np.geomspace(min(1, longest), longest, _ECDF_POINTS)
    counts, pairs = np.zeros(len(grid)), 0
    for part, dim in parts:
        reached = part.matrix("reached")
        counts += np.bincount(np.searchsorted(grid, reached[reached > 0] / dim), minlength=len(grid))
        pairs += reached.size
    return pd.DataFrame({"nfev_per_dim": grid, "share": np.cumsum(counts) / max(pairs, 1)})
