"""`fit` and `fit_many`: check what the user gave, search, and put the results together."""

import inspect
import math
import numbers
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxswarm.api.settings import seed_of
from jaxswarm.applications.fitting.data import Dataset, dataset, split
from jaxswarm.applications.fitting.descent import Points, join, take
from jaxswarm.applications.fitting.display import FitWarning, troubles
from jaxswarm.applications.fitting.losses import SQUARES, loss_named
from jaxswarm.applications.fitting.misfit import Misfit, weighted
from jaxswarm.applications.fitting.model import Model
from jaxswarm.applications.fitting.parameters import Parameters
from jaxswarm.applications.fitting.result import Fit, Fits
from jaxswarm.applications.fitting.search import Outcome, search, search_with_unknown_scale, ties
from jaxswarm.applications.fitting.swarms import survey
from jaxswarm.applications.fitting.uncertainty import assess
from jaxswarm.core.pytree import is_traced, whole_number


def fit(
    model: Callable[[Any, Any], Any],
    x: Any,
    y: Any,
    space: Any,
    *,
    weights: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    loss: str = "linear",
    loss_scale: float | None = None,
    x0: Any = None,
    searches: int = 16,
    method: Any = None,
    max_evals: int | None = None,
    seed: Any = 0,
) -> Fit:
    """Find the parameters with which `model(params, x)` comes closest to `y`. Bounds are needed, but no first guess.

    Args:
        model: Written with jax.numpy. It returns an array shaped like `y`, or a dict with the columns of `y`. Where
            it gives NaN, as for a failed ODE solve, the search looks elsewhere.
        x: A list, an array, a pandas column or None. A table or a dict reaches the model as a dict of arrays.
        y: The observations. Several outputs are the columns of an array, a table or a dict.
        space: The bounds, in any form that `minimize` takes for real numbers. Equal bounds fix a parameter.
        weights: What each squared residual is multiplied by: one for each observation, row or output.
        sigma: The standard deviations of the noise, in place of `weights`.
        absolute_sigma: Whether `sigma` is the true size of the noise. If not, the residuals set its overall size.
        loss: "linear" for least squares, or "huber", "soft_l1" or "cauchy" to resist outliers.
        loss_scale: The weighted residual beyond which a robust loss gives way. By default it is estimated.
        x0: A guess, or a list of guesses, to descend from as well.
        searches: How many independent swarms supply starting points.
        method: Their method, as for `minimize`. The default is a ring PSO of 20 particles.
        max_evals: The budget of each swarm. The default is 250 times one more than the number of free parameters.
        seed: An int or a JAX key.

    Warns:
        FitWarning: If the fit failed, or a parameter is on a bound or cannot be identified.
    """
    settings = _Settings(absolute_sigma, loss, loss_scale, x0, searches, method, max_evals, seed)
    settings.check(model, (x, y, space), weighted=weights is not None or sigma is not None)
    (result,) = _fit_all(model, Parameters(space), [dataset(x, y, weights, sigma)], settings)
    if found := troubles(result):
        warnings.warn(" ".join(found), FitWarning, stacklevel=2)
    return result


def fit_many(
    model: Callable[[Any, Any], Any],
    x: Any,
    y: Any,
    space: Any,
    *,
    shared_x: bool = True,
    weights: Any = None,
    sigma: Any = None,
    **options: Any,
) -> Fits:
    """Fit one model to many data sets at once, each with parameters of its own. Other options are those of `fit`.

    Args:
        model: As for `fit`: it sees one data set at a time.
        x: The inputs that all data sets share, or without `shared_x` one for each.
        y: The data sets: the items of a list, the rows of an array, or the columns of a table or a dict.
        space: The bounds, the same for all.
        shared_x: If false, data sets may differ in x and in length. Each length costs a compile.
        weights: As for `fit` and the same for all, or laid out like `y`.
        sigma: Likewise.
    """
    settings = _Settings(**options)
    settings.check(model, (x, y, space), weighted=weights is not None or sigma is not None)
    labels, datasets = split(x, y, weights, sigma, shared_x)
    fits = Fits(_fit_all(model, Parameters(space), datasets, settings), labels)
    if troubled := [(label, found) for label, each in zip(labels, fits, strict=True) if (found := troubles(each))]:
        label, found = troubled[0]
        text = f"{len(troubled):,} of {len(fits):,} fits need a look: see .frame. Data set {label!r}: {' '.join(found)}"
        warnings.warn(text, FitWarning, stacklevel=2)
    return fits


@dataclass(frozen=True)
class _Settings:
    absolute_sigma: bool = False
    loss: str = "linear"
    loss_scale: float | None = None
    x0: Any = None
    searches: int = 16
    method: Any = None
    max_evals: int | None = None
    seed: Any = 0

    def check(self, model: Any, given: tuple, weighted: bool) -> None:
        try:
            inspect.signature(model).bind("params", "x")
        except TypeError as error:
            raise TypeError(f"The model must be a function of (params, x), parameters first: {error}.") from None
        if is_traced([item for item in given if isinstance(item, jax.Array)]):
            raise TypeError("fit cannot run under jit, vmap or grad. Use js.fit_many for a batch, or js.minimize.")
        whole_number("searches", self.searches, 1, 10_000)
        robust, scale = loss_named(self.loss) is not SQUARES, self.loss_scale
        if scale is not None and not (robust and isinstance(scale, numbers.Real) and 0 < float(scale) < math.inf):
            raise ValueError(f"loss_scale is {scale!r}, but it must be a positive number and go with a robust loss.")
        if self.absolute_sigma and (robust or not weighted):
            raise ValueError("absolute_sigma needs sigma or weights, and the linear loss: outliers have no known size.")


def _fit_all(model: Any, parameters: Parameters, datasets: Sequence[Dataset], settings: _Settings) -> list[Fit]:
    """Data sets of one shape are fitted together."""
    groups: dict[Any, list[int]] = {}
    for index, data in enumerate(datasets):
        if data.count < max(parameters.free.sum(), 1):
            raise ValueError(
                f"{data.name} has {data.count} observations with a weight above zero, too few for "
                f"{parameters.free.sum()} free parameters. Fix some with equal bounds."
            )
        groups.setdefault((data.y.shape, data.outputs, repr(jax.tree.map(np.shape, data.x))), []).append(index)
    fits: dict[int, Fit] = {}
    with jax.enable_x64(True), np.errstate(all="ignore"), _advice_on_solvers():
        for indices in groups.values():
            alike = [datasets[index] for index in indices]
            fits.update(zip(indices, _fit_alike(Model(model, parameters, alike), alike, settings), strict=True))
    return [fits[index] for index in range(len(datasets))]


@contextmanager
def _advice_on_solvers() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if "equinox" in str(error).lower():
            error.add_note(
                "A global search visits parameters at which a solver fails. Pass throw=False to diffeqsolve, and "
                "return NaN unless solution.result == diffrax.RESULTS.successful."
            )
        raise


def _fit_alike(model: Model, datasets: Sequence[Dataset], settings: _Settings) -> list[Fit]:
    parameters, count = model.parameters, len(datasets)
    misfit = Misfit.of(model, datasets, loss_named(settings.loss), settings.loss_scale)
    guesses = parameters.guesses(settings.x0)
    given = Points.untried(np.tile(guesses, (count, 1)), np.repeat(np.arange(count), len(guesses)), parameters.linear)
    starts = join(survey(misfit, int(settings.searches), settings.method, settings.max_evals, settings.seed), given)
    random = np.random.default_rng([int(word) for word in jax.tree.leaves(seed_of(settings.seed))])
    if misfit.loss is SQUARES or settings.loss_scale is not None:
        outcome = search(misfit, starts, random)
    else:
        misfit, outcome = search_with_unknown_scale(misfit, starts, random)
    rows = np.split(np.argsort(outcome.ends.sets, kind="stable"), np.cumsum(np.bincount(outcome.ends.sets))[:-1])
    outcomes = [Outcome(take(outcome.best, slice(i, i + 1)), take(outcome.ends, rows[i])) for i in range(count)]
    return [_result(misfit, data, own, settings) for data, own in zip(datasets, outcomes, strict=True)]


def _result(misfit: Misfit, data: Dataset, outcome: Outcome, settings: _Settings) -> Fit:
    (best, ends), model = outcome, misfit.model
    which, found = int(best.sets[0]), bool(np.isfinite(best.costs[0]))
    unless_failed = 1.0 if found else np.nan
    point, fitted = best.values[0] * unless_failed, model.values(best.values, best.sets)[0] * unless_failed
    residuals = weighted(fitted - misfit.y[which], misfit.precision[which], np)
    slopes = misfit.slopes(best.values, best.sets)[0] * unless_failed
    uncertainty = assess(misfit, which, point, residuals, slopes, settings.absolute_sigma)
    equals = ends.values[ties(misfit, ends.costs, best.costs, ends.sets) & found]
    widths = model.parameters.high - model.parameters.low
    sizes = np.minimum(abs(point), widths)  # The size of a timestamp says nothing of how far apart two are.
    apart = abs(equals - point) > 3 * np.sqrt(np.diag(uncertainty.covariance)) + 1e-3 * sizes
    apart &= abs(equals - point) > 1e-9 * widths  # Not two ways of rounding to zero.
    rivals = equals[(apart & ~uncertainty.unidentified).any(axis=1)]
    return Fit(
        model=model.function,
        data=data,
        parameters=model.parameters,
        values=point,
        fitted=fitted.reshape(data.y.shape),
        uncertainty=uncertainty,
        success=bool(best.converged[0]),
        loss=settings.loss,
        loss_scale=None if misfit.loss is SQUARES else float(misfit.scale[which]),
        absolute_sigma=settings.absolute_sigma,
        descents=len(ends.sets),
        agreeing=len(equals),
        rival=model.parameters.structured(rivals[0]) if len(rivals) else None,
        dtype=model.dtype,
    )
