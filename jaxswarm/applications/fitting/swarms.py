"""The global stage: several short, independent searches for each data set, each on scales of its own."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.api.minimize import minimize
from jaxswarm.applications.fitting.descent import Points
from jaxswarm.applications.fitting.losses import SQUARES
from jaxswarm.applications.fitting.misfit import Misfit, weighted
from jaxswarm.methods.pso import PSO

DEFAULT_METHOD = PSO(particles=20, topology="ring")
EVALUATIONS_PER_PARAMETER = 250


def survey(misfit: Misfit, searches: int, method: Any, max_evals: int | None, seed: Any) -> Points:
    """The best point of each search. They are kept short, so that they end in different valleys."""
    model, parameters = misfit.model, misfit.model.parameters
    sets = np.repeat(np.arange(len(misfit.y), dtype=np.int32), searches)
    knees = parameters.knees(np.tile(np.arange(searches), len(misfit.y)))

    def cost(shares: Array, y: Array, precision: Array, which: Array, knees: Array) -> Array:
        row = which if len(y) > 1 else 0  # A constant index spares each search a copy of the data.
        residuals = weighted(model.predict(parameters.at(shares, knees), which) - y[row], precision[row], jnp)
        # Absolute errors resist outliers without a scale, which only a good fit can supply.
        return jnp.sum(residuals**2 if misfit.loss is SQUARES else abs(residuals))

    result = minimize(
        cost,
        [(0.0, 1.0)] * parameters.count,
        method=DEFAULT_METHOD if method is None else method,
        max_evals=EVALUATIONS_PER_PARAMETER * (int(parameters.free.sum()) + 1) if max_evals is None else max_evals,
        trials=len(sets),
        seed=seed,
        args=(misfit.y, misfit.precision),
        trial_args=(sets, knees),
        polish=None,
        dtype="float64",
        progress=False,
    )
    return Points.untried(parameters.at(np.nan_to_num(result.x, nan=0.5), knees), sets, knees)
