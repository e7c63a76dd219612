"""Methods driven from an estimator's own loop, with the scores computed on the host."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.core.box import Box
from jaxswarm.core.protocol import Method
from jaxswarm.core.scores import Scores


def begin(method: Method, random: np.random.RandomState, limits: tuple, budget: int, points: Any, values: Any) -> Any:
    """The method's first state, from the box's (low, high) arrays, scored points and a NumPy random state."""
    return _init(method, random.randint(2**31 - 1), Box(*limits), budget, points, values)


def step_on_host(method: Method, state: Any, evaluate: Callable[[np.ndarray], np.ndarray]) -> Any:
    """One iteration of a method that has one turn. `evaluate` sees only the live rows."""
    points, live = jax.device_get(_ask(method, state))
    values = np.full(len(points), np.inf)
    values[live] = evaluate(points[live])
    return _tell(method, state, points, values)


@jax.jit
def _init(method: Method, seed: Array, box: Box, budget: Array, points: Array, values: Array) -> Any:
    return method.init(jax.random.key(seed), box, budget, points, Scores.of(values))


@jax.jit
def _ask(method: Method, state: Any) -> tuple[Array, Array]:
    return method.ask(state, jnp.int32(0))


@jax.jit
def _tell(method: Method, state: Any, points: Array, values: Array) -> Any:
    return method.move(method.tell(state, jnp.int32(0), points, Scores.of(values)))
