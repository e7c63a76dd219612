"""Other libraries' optimisers, held to the same budget and the same books as ours."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jaxswarm.problems.space import Space
from jaxswarm.studies.scoring import Scorer


@dataclass(frozen=True)
class Outside:
    """An optimiser from another library, as a method for `compare`.

    Attributes:
        name: Its label in a study.
        run: `run(fun, bounds, max_evals, seed, **settings)` makes one trial, and what it returns is ignored.
            `bounds` has a (low, high) row for each variable. `fun` takes a point, or rows of points, and clips them
            to the bounds. It gives infinity for a failed or infeasible point, and ends the trial by raising once
            the budget is spent or the target is reached.
        settings: Passed to `run`, and recorded in the study.
    """

    name: str
    run: Callable[..., Any]
    settings: Mapping[str, Any] = field(default_factory=dict)


def scipy_de(fun: Callable[..., Any], bounds: np.ndarray, max_evals: int, seed: int, **settings: Any) -> None:
    """SciPy's differential evolution at its defaults, except that it goes on until the budget is spent."""
    from scipy.optimize import differential_evolution

    differential_evolution(fun, bounds, **{"maxiter": max_evals, "tol": 0, "polish": False, "rng": seed} | settings)


def pycma(fun: Callable[..., Any], bounds: np.ndarray, max_evals: int, seed: int, **settings: Any) -> None:
    """pycma's CMA-ES in the unit cube, restarted from a random point with twice the population whenever it stops."""
    try:
        import cma
    except ImportError:
        raise ImportError("The method 'pycma' needs the cma package. Install it with: pip install cma") from None

    random, (low, high) = np.random.default_rng(seed), bounds.T
    options = {"bounds": [0, 1], "verbose": -9, "seed": np.nan, "randn": lambda *shape: random.standard_normal(shape)}
    options |= settings
    while True:
        search = cma.CMAEvolutionStrategy(random.uniform(size=len(low)), 0.25, options)
        while not search.countiter or not search.stop():
            shares = search.ask()
            search.tell(shares, np.minimum(fun(low + np.array(shares) * (high - low)), 1e300).tolist())
        options["popsize"] = 2 * search.popsize


ADAPTERS = {outside.name: outside for outside in (Outside("scipy-de", scipy_de), Outside("pycma", pycma))}


class Trial(NamedTuple):
    """How one trial of an outside optimiser went."""

    x: Any
    fun: float
    violation: float
    nfev: int
    n_failed: int
    record_nfev: np.ndarray  # The counts at which the best feasible value fell,
    records: np.ndarray  # and what it fell to.

    def best_after(self, counts: np.ndarray) -> np.ndarray:
        return np.r_[np.inf, self.records][np.searchsorted(self.record_nfev, counts, side="right")]

    def reached(self, milestones: np.ndarray) -> np.ndarray:
        return np.r_[self.record_nfev, 0][np.searchsorted(-self.records, -milestones)]


class _Finished(BaseException):
    """Not an Exception, which an optimiser might catch as a failed evaluation."""


class _Meter:
    """The objective that an outside optimiser sees."""

    def __init__(self, score: Scorer, space: Space, max_evals: int, target: float, seed: int) -> None:
        self.score, self.space, self.max_evals, self.target, self.seed = score, space, max_evals, target, seed
        self.nfev = self.n_failed = 0
        self.best, self.point = (np.inf, np.inf), space.box.low
        self.records: dict[int, float] = {}

    def __call__(self, x: Any) -> Any:
        given = np.asarray(x, float)
        if given.ndim > 2 or given.shape[-1:] != (self.space.dim,):
            raise ValueError(f"fun takes a point of {self.space.dim} numbers or rows of them, got shape {given.shape}.")
        rows = np.atleast_2d(given)[: self.max_evals - self.nfev]
        points = np.clip(np.nan_to_num(rows), self.space.box.low, self.space.box.high).astype(self.space.dtype)
        keys = np.array([(self.seed, self.nfev + row) for row in range(len(points))], np.uint32)
        values, violations = self.score(points, keys)
        for point, value, violation in zip(points, values.tolist(), violations.tolist(), strict=True):
            self._enter(point, value, violation)
        feasible = np.where(violations == 0, values, np.inf)
        return feasible if given.ndim == 2 else float(feasible[0])

    def _enter(self, point: np.ndarray, value: float, violation: float) -> None:
        self.nfev += 1
        self.n_failed += value == np.inf
        if (violation, value) < self.best:
            self.best, self.point = (violation, value), point
            if violation == 0:
                self.records[self.nfev] = value
        if self.nfev == self.max_evals or self.best <= (0, self.target):
            raise _Finished


def run_trial(outside: Outside, score: Scorer, space: Space, max_evals: int, target: float | None, seed: int) -> Trial:
    meter = _Meter(score, space, max_evals, -np.inf if target is None else target, seed)
    with suppress(_Finished):
        outside.run(meter, np.c_[space.box.low, space.box.high].astype(float), max_evals, seed, **outside.settings)
    if not meter.nfev:
        raise ValueError(f"{outside.name} returned without calling the fun that it was given, so it has no result.")
    (violation, value), records = meter.best, meter.records
    progress = np.array(list(records), int), np.array(list(records.values()), float)
    return Trial(space.decode(meter.point), value, violation, meter.nfev, meter.n_failed, *progress)
