"""Objectives that JAX cannot trace: NumPy code and simulators, called from the host."""

import copy
import inspect
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxswarm.problems.constraints import Constraint
from jaxswarm.problems.precision import Settings, applied, settings_for_workers, users_settings
from jaxswarm.problems.space import Space

# The value of a point that `keep_feasible` has held back. It is finite, so that the point ranks by its violation.
UNSCORED = 2.0**100


@dataclass(frozen=True)
class External:
    fun: Callable[..., Any]
    vectorized: bool = False
    executor: Executor | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.fun(*arguments, **keywords)

    @property
    def pool_size(self) -> int:
        return 1 if self.executor is None else getattr(self.executor, "_max_workers", os.cpu_count() or 1)


def external(fun: Callable[..., Any], vectorized: bool = False, executor: Executor | None = None) -> External:
    """Mark a function to be called as it is, with NumPy values, and never traced.

    Args:
        fun: Scores one point, or with `vectorized` returns one value for each row of its argument.
        vectorized: Whether `fun` takes many points at once. In a structured space each variable gains a leading axis.
        executor: A `concurrent.futures.Executor` over which the points of a batch are spread.
    """
    if not callable(fun):
        raise TypeError(f"js.external needs a function, but it was given {fun!r}.")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, but it is {executor!r}.")
    return External(fun.fun if isinstance(fun, External) else fun, vectorized, executor)


@dataclass(frozen=True)
class _Raised:
    error: Exception


def _attempt(fun: Callable[..., Any], point: Any, args: tuple, keywords: dict[str, Any]) -> Any:
    try:
        return fun(point, *args, **keywords)
    except Exception as error:
        return _Raised(error)


def _attempt_with(settings: Settings, *call: Any) -> Any:
    with applied(settings):
        return _attempt(*call)


class HostObjective:
    """Scores rows of coordinates with the user's functions. A call that raises gives NaN for its points."""

    def __init__(
        self,
        fun: Callable[..., Any],
        space: Space,
        args: tuple,
        trial_args: tuple,
        constraints: Sequence[Constraint],
        noisy: bool,
    ) -> None:
        self.function = fun if isinstance(fun, External) else External(fun)
        self.space, self.args, self.trial_args, self.constraints, self.noisy = (
            space,
            args,
            trial_args,
            constraints,
            noisy,
        )
        self.takes_key = noisy and _takes_key(self.function.fun)
        self.errors: list[Exception] = []  # From the last batch: one for each point whose call raised.
        self.first_error: Exception | None = None
        self.shapes: list[tuple[int, ...]] = []  # Of the constraints' values, if a stage follows them.

    @property
    def workers(self) -> int:
        """How many calls of the objective can run at once."""
        return self.function.pool_size

    def score(self, points: np.ndarray, keys: np.ndarray | None, trial: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Values and violations of the rows. `trial` is the row of `trial_args` that they are scored with."""
        results = self.results(points, keys, trial)
        return results[0], results[1] if self.constraints else None

    def results(self, points: np.ndarray, keys: np.ndarray | None, trial: int) -> np.ndarray:
        """The same as rows, which the fields of `ConstraintValues` follow if there are `shapes`."""
        self.errors = []
        args = self._args_of(trial)
        keys = keys if self.takes_key else None
        if not any(constraint.kept.any() for constraint in self.constraints):
            return self.completed(self._values(points, args, keys), points, args)
        outputs = self._outputs(points, args)
        admitted = np.all([list(map(c.admits, rows)) for c, rows in zip(self.constraints, outputs, strict=True)], 0)
        values = np.full(len(points), UNSCORED)
        if admitted.any():
            values[admitted] = self._values(points[admitted], args, None if keys is None else keys[admitted])
        return self._stacked(values, outputs)

    def completed(self, values: np.ndarray, points: np.ndarray, args: tuple) -> np.ndarray:
        """The results of points whose values are known."""
        return self._stacked(values, self._outputs(points, args)) if self.constraints else values[None]

    def constraint_shapes(self, points: np.ndarray) -> list[tuple[int, ...]] | None:
        """The shapes of the constraints' values at the first of these points at which they all have some."""
        probe = copy.copy(self)  # What it raises is no error of the search.
        for point in points:
            probe.errors = []
            outputs = [rows[0] for rows in probe._outputs(point[None], self._args_of(0))]
            if not probe.errors and not any(np.ndim(each) == 0 and np.isnan(each) for each in outputs):
                return [np.shape(each) for each in outputs]
        return None

    def _args_of(self, trial: int) -> tuple:
        return (*self.args, *jax.tree.map(lambda leaf: leaf[trial], self.trial_args))

    def _stacked(self, values: np.ndarray, outputs: list[Any]) -> np.ndarray:
        results = np.stack([values, self._summed(outputs)])
        if not self.shapes:
            return results
        parts = [_in_full(*each) for each in zip(self.constraints, outputs, self.shapes, strict=True)]
        return np.concatenate([results, np.concatenate(parts, axis=1).reshape(-1, len(values))])

    def _values(self, points: np.ndarray, args: tuple, keys: np.ndarray | None) -> np.ndarray:
        return np.asarray(self._call(self.function, points, args, keys, True), float)

    def _outputs(self, points: np.ndarray, args: tuple) -> list[Any]:
        """For each constraint, its values at each point."""
        functions = [constraint.fun for constraint in self.constraints]
        marked = [f if isinstance(f, External) else External(f, False, self.function.executor) for f in functions]
        return [self._call(function, points, args, None, False) for function in marked]

    def _summed(self, outputs: list[Any]) -> np.ndarray:
        pairs = zip(self.constraints, outputs, strict=True)
        return np.sum([[_violation(constraint, row) for row in rows] for constraint, rows in pairs], axis=0)

    def _call(self, function: External, points: np.ndarray, args: tuple, keys: Any, scalar: bool) -> Any:
        # Each call gets values of its own, so a function that writes to its argument harms nothing.
        columns = self.space.values(points.copy(), np)
        parts = _parts(function, len(points))
        calls = [
            (
                function.fun,
                self.space.assemble([c[part] for c in columns]),
                args,
                {} if keys is None else {"key": keys[part]},
            )
            for part in parts
        ]
        with users_settings():
            results = _run(function.executor, calls)
        rows = [self._rows(result, part, scalar) for result, part in zip(results, parts, strict=True)]
        if not function.vectorized:
            return rows
        return np.concatenate(rows) if scalar else [row for part in rows for row in part]

    def _rows(self, result: Any, part: int | slice, scalar: bool) -> Any:
        """Check the shape of one call's result."""
        count = None if isinstance(part, int) else part.stop - part.start
        if isinstance(result, _Raised):
            self.errors += [result.error] * (count or 1)
            self.first_error = self.first_error or result.error
            return math.nan if count is None else np.full(count, np.nan)
        array = np.asarray(result)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"The objective and constraints must return real numbers, but one returned {result!r}.")
        if count is None and scalar and array.size != 1:
            raise ValueError(f"The objective must return one number for one point, not shape {array.shape}.")
        if count is not None and (array.shape[:1] != (count,) or (scalar and array.size != count)):
            raise ValueError(f"A vectorized function must return shape ({count},) for {count} rows, not {array.shape}.")
        return array.reshape(() if count is None else count) if scalar else array


def _violation(constraint: Constraint, values: Any) -> float:
    values = np.asarray(values, float)
    return float(constraint.violation(values, np)) if np.isfinite(values).all() else math.nan


def _in_full(constraint: Constraint, rows: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The values and their aims, with the points on the last axis. A call that raised has left a lone NaN."""
    values = np.stack([np.ravel(row if np.shape(row) == shape else np.full(shape, np.nan)) for row in rows], axis=1)
    return np.stack(np.broadcast_arrays(values, *(aim[:, None] for aim in constraint.aims(shape))))


def _parts(function: External, count: int) -> Sequence[int | slice]:
    if not function.vectorized:
        return range(count)
    length = math.ceil(count / function.pool_size)
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def _run(executor: Executor | None, calls: list[tuple]) -> list[Any]:
    if executor is None:
        return [_attempt(*call) for call in calls]
    settings = settings_for_workers()
    futures = [executor.submit(_attempt_with, settings, *call) for call in calls]
    try:
        return [future.result() for future in futures]
    except BaseException as error:
        for future in futures:
            future.cancel()
        if isinstance(error, BrokenExecutor):
            error.add_note("A worker died while it scored a point: it crashed, exited or ran out of memory.")
        raise


def _takes_key(fun: Callable[..., Any]) -> bool:
    return "key" in inspect.signature(fun).parameters


def runs_on_host(fun: Any, constraints: Sequence[Constraint]) -> bool:
    return any(isinstance(each, External) for each in (fun, *(constraint.fun for constraint in constraints)))
