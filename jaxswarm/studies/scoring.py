"""Score points of a problem from Python, outside any search."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxswarm.api.settings import as_arguments
from jaxswarm.problems.benchmarks import is_benchmark
from jaxswarm.problems.constraints import as_constraints
from jaxswarm.problems.external import HostObjective, runs_on_host
from jaxswarm.problems.objective import Source
from jaxswarm.problems.problem import Problem
from jaxswarm.problems.space import Space

# From rows of coordinates, and a key for each, to values and violations. A failure has both infinite.
Scorer = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
_FIRST_BATCH = 50


def on_host(problem: Problem) -> bool:
    return runs_on_host(problem.fun, as_constraints(problem.constraints))


def scorer(problem: Problem, space: Space, noisy: bool) -> Scorer:
    """Call this, and what it returns, in the precision scope of `space`."""
    raw = _raw_scorer(problem, space, noisy)

    def score(points: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, violations = raw(points, keys)
        values, violations = np.asarray(values), 0.0 if violations is None else np.asarray(violations)
        usable = np.isfinite(values) & np.isfinite(violations)
        return np.where(usable, values, np.inf), np.where(usable, violations, np.inf)

    return score


def _host_scorer(host: HostObjective) -> Callable[..., tuple[Any, Any]]:
    scored = raised = 0

    def score(points: np.ndarray, keys: np.ndarray) -> tuple[Any, Any]:
        nonlocal scored, raised
        scores = host.score(points, keys, 0)
        scored, raised = scored + len(points), raised + len(host.errors)
        if raised >= scored >= _FIRST_BATCH:
            raise host.errors[0]  # Most likely a bug, which must not pass for a hard problem.
        return scores

    return score


def _raw_scorer(problem: Problem, space: Space, noisy: bool) -> Callable[..., tuple[Any, Any]]:
    constraints, args = as_constraints(problem.constraints), as_arguments(problem.args)
    if is_benchmark(problem.fun) and not constraints:  # These take NumPy rows, which spares a compile.
        return lambda points, keys: (problem.fun(space.decode(points)), None)
    if on_host(problem):
        return _host_scorer(HostObjective(problem.fun, space, args, (), constraints, noisy))
    objective = Source(problem.fun, space, args, (), constraints, noisy).objective()

    @jax.jit
    def traced(points: Any, keys: Any) -> tuple[Any, Any]:
        scores = objective.score(points, keys, ())
        return scores.value, scores.violation

    return traced
