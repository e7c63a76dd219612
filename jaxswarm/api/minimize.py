"""`minimize`, the front door."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxswarm.api.assemble import UNDECLARED_NOISE, result_of
from jaxswarm.api.finish import with_gradients_checked
from jaxswarm.api.result import Interrupted, Result, attach_result
from jaxswarm.api.resume import checkpointed_run, result_so_far, run_of
from jaxswarm.api.settings import dtype_of, seconds_of
from jaxswarm.api.setup import Request, Setup, set_up
from jaxswarm.core.pytree import is_traced, suggest
from jaxswarm.engine.checkpoint import file_of, load
from jaxswarm.engine.ledger import Status
from jaxswarm.engine.programs import precision, wide_by_default
from jaxswarm.engine.run import Run
from jaxswarm.engine.trial import booked
from jaxswarm.gradients.derivatives import KINDS, run_differentiably
from jaxswarm.gradients.hybrid import Hybrid
from jaxswarm.problems.batch import UNSCORED
from jaxswarm.problems.constraints import as_constraints
from jaxswarm.problems.external import runs_on_host
from jaxswarm.problems.precision import users_settings
from jaxswarm.problems.source import Source


def minimize(
    fun: Callable[..., Any],
    space: Any = None,
    *,
    method: Any = "auto",
    max_evals: int | None = None,
    trials: int | Sequence[int] | None = None,
    seed: Any = 0,
    args: Any = (),
    trial_args: Any = (),
    x0: Any = None,
    trial_space: Any = None,
    trial_x0: Any = None,
    constraints: Any = (),
    noisy: bool | str = False,
    target: float | None = None,
    patience: int | None = None,
    max_seconds: float | None = None,
    polish: Any = "auto",
    diff: str = "implicit",
    callback: Callable[[Result], Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    dtype: Any = None,
    tile: int | None = None,
    rng: str | None = None,
    history: int | Sequence[int] = 128,
    milestones: Sequence[float] = (),
    diagnostics: bool | Sequence[str] = False,
    progress: bool | None = None,
) -> Result:
    """Find the minimum of `fun` in `space`, once or in many independent trials.

    Args:
        fun: `fun(x, *args)` scores one point. Write it with `jax.numpy`, or wrap it in `external`.
        space: A list of (low, high) pairs, or any pytree of pairs, `Real`, `Int`, `Choice`, `Permutation` and
            `Around`. A bound of None is an open end, which needs `x0`.
        method: "auto", "pso", "annealed", "aio", "de", "cma", "lshade", "jso", "lsrtde", "clpso", "spso2011", "gwo",
            or a method such as `AIO(particles=20)`.
        max_evals: The budget of each trial. The default is 10,000 for each dimension.
        trials: How many trials to run, or the indices of particular ones. Results then gain a leading axis.
        seed: A whole number or a JAX key.
        args: Passed to `fun` and to the constraints after the point. New values of one shape need no recompile.
        trial_args: Passed after `args`, with one row of each for each trial.
        x0: One guess or several, which are evaluated as given.
        trial_space: In place of `space`, one whose limits have a row for each trial.
        trial_x0: In place of `x0`, a guess for each trial, as rows.
        constraints: One `Constraint` or a list of them. SciPy's kinds work too.
        noisy: Whether `fun` is random. It then takes `key=`, a JAX key. "auto" gives all points of a batch the
            same one, and a named method does not. "shared" or "independent", in place of True, says which.
        target: Stop a trial once a feasible value is at most this.
        patience: Stop a trial's search after this many evaluations without a better point.
        max_seconds: Stop after this long, not counting compilation.
        polish: "lbfgs" or an Optax transformation to finish with gradients, "sqp" to follow constraints too, or
            None to take no local steps at all. By default only the method "auto" takes them.
        diff: How JAX differentiates the result. "implicit" uses the conditions of a minimum, "finite" compares
            searches with the same seed, and "unrolled" follows the iterations, for a method's coefficients.
        callback: Called from time to time with the result so far. A true value or `StopIteration` stops the run.
        checkpoint: A folder in which the run is saved as it goes. The same call then resumes.
        dtype: "float32" or "float64". The default is float64, or JAX's setting under `jit`, `vmap` and `grad`.
        tile: How many trials run together under `vmap`.
        rng: "threefry" makes the methods draw from JAX's generator, as a cross-check of the quicker "hash".
        history: How many samples of the best value to keep, or the counts of evaluations at which to take them.
        milestones: Values for which `Result.reached` tells when they were first reached.
        diagnostics: True, or some names, to sample a named method's inner workings.
        progress: Whether to show a bar. By default long runs show one in a terminal or a notebook.
    """
    if not callable(fun):
        raise TypeError(f"The objective must be a function, but it is {fun!r}.")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the result so far, but it is {callback!r}.")
    if diff not in KINDS:
        raise ValueError(f"There is no diff={diff!r}. {suggest(diff, KINDS)}")
    listed = isinstance(constraints, list | tuple)
    constraints, max_seconds = as_constraints(constraints), seconds_of(max_seconds)
    on_host = runs_on_host(fun, constraints)
    request = Request(
        *(fun, space, on_host, dtype_of(dtype), constraints, method, max_evals, trials, seed, args),
        *(trial_args, x0, noisy, target, patience, tile, rng, history, milestones, diagnostics),
        abreast=callback is not None or max_seconds is not None,
        polish=polish,
        listed=listed,
        trial_space=trial_space,
        trial_x0=trial_x0,
        measured=diff != "unrolled",
    )
    setup = set_up_at_default_precision(request, checkpoint) if dtype is None else set_up_as_asked(request)
    widened = setup.space.dtype.itemsize == 8 and not wide_by_default()
    with precision(setup.space.dtype):
        if diff == "unrolled":
            _require_unrollable(setup, method)
        if _transformed(setup):
            host_options = {"max_seconds": max_seconds, "callback": callback, "checkpoint": checkpoint}
            _require_traceable(host_options | {"progress": progress or None, "js.external": on_host or None}, widened)
            return _traced_result(setup, diff)
        run = run_of(setup) if checkpoint is None else checkpointed_run(setup, checkpoint, tile is None)
        return completed(setup, run, max_seconds, callback, progress)


def _set_up_at(request: Request, dtype: Any) -> Setup:
    with precision(dtype_of(dtype)):
        return set_up(replace(request, dtype=dtype_of(dtype)))


def set_up_as_asked(request: Request) -> Setup:
    setup = _set_up_at(request, request.dtype)
    if request.dtype == np.float64 and (error := _float64_error(setup)) is not None:
        raise error
    return setup


def set_up_at_default_precision(request: Request, checkpoint: Any = None) -> Setup:
    """float64, unless a checkpoint, an enclosing transformation or the objective itself calls for float32."""
    saved = None if checkpoint is None else load(file_of(checkpoint))
    if saved is not None and saved.manifest.get("settings", {}).get("dtype") == "float32":
        return _set_up_at(request, np.float32)
    narrow = not wide_by_default()
    if narrow and is_traced((jax.device_put(0), request.args, request.trial_args)):
        return _set_up_at(request, np.float32)
    setup = _set_up_at(request, np.float64)
    if narrow and _transformed(setup):  # A tracer in a closure shows only now.
        return _set_up_at(request, np.float32)
    if (error := _float64_error(setup)) is None:
        return setup
    setup = _set_up_at(request, np.float32)
    return replace(setup, notes=(*setup.notes, str(error)))


def _float64_error(setup: Setup) -> Exception | None:
    return setup.source.float64_error if isinstance(setup.source, Source) else None


def completed(setup: Setup, run: Run, max_seconds: float | None, callback: Any, progress: bool | None) -> Result:
    """Run to the end. Whatever stops it short carries the best so far."""

    def so_far(reason: Status) -> Result:
        return _without_unscored(result_so_far(setup, run, reason))

    watch = None if callback is None else lambda: _stops(callback, so_far(Status.RUNNING))
    try:
        reason = run.complete(max_seconds, watch, progress)
    except KeyboardInterrupt as interrupt:
        raise Interrupted(so_far(Status.INTERRUPTED)) from interrupt
    except (Exception, SystemExit) as error:
        attach_result(error, so_far(Status.INTERRUPTED))
        raise
    result = so_far(reason)
    if UNDECLARED_NOISE in result._notes:
        warnings.warn(UNDECLARED_NOISE, stacklevel=3)
    return with_gradients_checked(result, booked(run.table), setup.asker)


def _stops(callback: Callable[[Result], Any], so_far: Result) -> bool:
    try:
        with users_settings():
            return bool(callback(so_far))
    except StopIteration:
        return True


def _without_unscored(result: Result) -> Result:
    unscored = (result.fun == UNSCORED) & (result.violation > 0)
    return replace(result, fun=np.where(unscored, np.inf, result.fun)[()]) if np.any(unscored) else result


def _transformed(setup: Setup) -> bool:
    """Whether this call is under `jit`, or reads anything from an enclosing `vmap` or `grad`."""
    search = setup.search
    return is_traced((jax.device_put(0), search.job, search.stages, search.data, setup.source.args))


def _traced_result(setup: Setup, diff: str) -> Result:
    assert isinstance(setup.source, Source)
    table = run_differentiably(setup.search, setup.source, diff)
    result = result_of(setup.search, setup.space, table, notes=setup.notes, shapes=setup.constraint_shapes)
    if diff == "unrolled":  # A method with few live rows can outlast the iterations that were laid out for it.
        result = replace(result, status=jnp.where(booked(table).active, Status.RUNNING.value, result.status))
    return result[0] if setup.lone else result


def _require_unrollable(setup: Setup, method: Any) -> None:
    if len(setup.search.stages) > 1 or isinstance(method, Hybrid):
        raise ValueError(
            'diff="unrolled" differentiates one method with respect to its coefficients, so it takes neither polish '
            "nor a Hybrid. Pass a method such as method=js.PSO(inertia=w)."
        )


def _require_traceable(host_options: dict[str, Any], widened: bool) -> None:
    for name, value in host_options.items():
        if value is not None:
            raise ValueError(f"{name} needs the host, so it cannot be used under jax.jit, jax.vmap or jax.grad.")
    if widened:
        raise ValueError(
            'Under jax.jit, jax.vmap or jax.grad, dtype="float64" needs JAX itself to use it. '
            'Call jax.config.update("jax_enable_x64", True) first.'
        )
