"""A user's model, traced afresh for each fit, and its values and derivatives at rows of parameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.applications.fitting.data import Dataset
from jaxswarm.applications.fitting.parameters import Parameters
from jaxswarm.problems.objective import Traced
from jaxswarm.problems.source import NOT_TRACEABLE, Source

ROOM = 2**21  # How many numbers one array of a batch may hold.
_MOST_REVERSE_PASSES = 1024
_COARSEST = 1e-3  # The largest step of float32, as a share of the range of some data or of a parameter.


class _Rounding(NamedTuple):
    step: float  # The cube root of the rounding error, which balances it against a central difference's own.
    of_differences: float  # The relative error of derivatives that are found so.
    of_derivatives: float  # That of JAX's.


_ROUNDING: dict[type, _Rounding] = {np.float64: _Rounding(6e-6, 1e-7, 1e-12), np.float32: _Rounding(5e-3, 1e-3, 1e-6)}


class Model:
    """Predictions for data sets of one shape, each flattened. Use it inside a float64 scope."""

    def __init__(self, function: Callable[..., Any], parameters: Parameters, datasets: Sequence[Dataset]) -> None:
        self.function, self.parameters, self._first = function, parameters, datasets[0]
        self.size = self._first.y.size
        self._shared = all(each.x is self._first.x for each in datasets)
        inputs = self._first.x if self._shared else jax.tree.map(lambda *x: np.stack(x), *(d.x for d in datasets))
        self._x = on_device(inputs)
        self._tile = max(1, min(16 if len(datasets) < 8 else 128, ROOM // (self.size * parameters.count)))
        self.dtype: type = np.float64
        self._values = self._trace_values()
        if self.dtype is np.float32:
            _require_float32_resolves(parameters, datasets)
        self._jacobian, self._reverse_considered = self._derivative(jax.jacfwd), False

    def predict(self, point: Array, which: Array) -> Array:
        """The prediction at one point for one data set, as JAX traces it."""
        x = self._x if self._shared else jax.tree.map(lambda column: column[which], self._x)
        prediction = prediction_of(self.function, self.parameters, point, x, self._first.outputs, self.dtype)
        wanted = self._first.y.shape
        if [n for n in prediction.shape if n != 1] != [n for n in wanted if n != 1]:
            advice = " For several data sets, use js.fit_many." if prediction.shape == wanted[1:] != () else ""
            raise ValueError(f"The model returns shape {prediction.shape}, but y has shape {wanted}.{advice}")
        return prediction.ravel()

    def values(self, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        return self._run(self._values, points, sets)

    def slopes(self, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The Jacobians, as (points, observations, parameters)."""
        if self._jacobian is None and not self._reverse_considered:
            self._consider_reverse_mode(points[: self._tile], sets[: self._tile])
        if self._jacobian is None:
            return self._differences(points, sets)
        slopes = self._run(self._jacobian, points, sets)
        slopes[..., ~self.parameters.free] = 0
        # Sound models can have NaN derivatives, such as (x / k)**n at x = 0, where the chain rule meets 0 * inf.
        spoilt = ~np.isfinite(slopes).all(axis=(1, 2))
        if spoilt.any():
            exact = slopes[spoilt]
            slopes[spoilt] = np.where(np.isfinite(exact), exact, self._differences(points[spoilt], sets[spoilt]))
        return slopes

    @property
    def resolution(self) -> float:
        """The relative size below which a derivative cannot be told from its error."""
        rounding = _ROUNDING[self.dtype]
        return rounding.of_differences if self._jacobian is None else rounding.of_derivatives

    def _trace_values(self) -> Traced:
        """Trace in float64, or else in float32, which a loop whose state was made in float32 insists on."""
        try:
            return self._trace(self.predict)
        except (*NOT_TRACEABLE, TypeError, ValueError) as error:
            if isinstance(error, NOT_TRACEABLE) or isinstance(error.__cause__, NOT_TRACEABLE):
                raise TypeError(
                    "JAX cannot trace the model: it uses NumPy, math or an `if` on its parameters, or fills a NumPy "
                    "array. Write it with jax.numpy (jnp.exp for np.exp, jnp.where for `if`, jnp.stack to build an "
                    "array) and solve ODEs with Diffrax."
                ) from error
            if self.dtype is np.float32 or not isinstance(error, TypeError):
                raise
        self.dtype = np.float32
        return self._trace_values()

    def _derivative(self, mode: Callable[..., Any]) -> Traced | None:
        try:
            return self._trace(mode(self.predict))
        except (TypeError, ValueError, NotImplementedError):
            return None  # The model itself has been traced, so what failed is this way of differentiating it.

    def _consider_reverse_mode(self, points: np.ndarray, sets: np.ndarray) -> None:
        """Reverse mode takes a pass for each observation, so it is kept for models too rough for differences.

        Under Diffrax's default adjoint it made the descents five times slower, for the same six digits.
        """
        self._reverse_considered = True
        usual, finer = self._differences(points, sets), self._differences(points, sets, 1 / 7)
        agree = np.linalg.norm(usual - finer, axis=1) < 1e-5 * np.linalg.norm(usual, axis=1)
        if np.any(agree.mean(axis=0)[self.parameters.free] < 0.25) and self.size <= _MOST_REVERSE_PASSES:
            self._jacobian = self._derivative(jax.jacrev)

    def _differences(self, points: np.ndarray, sets: np.ndarray, share: float = 1) -> np.ndarray:
        """Central differences, which turn one-sided at a bound. `share` shortens the usual step."""
        step = share * _ROUNDING[self.dtype].step
        low, high = self.parameters.low, self.parameters.high
        sizes = np.maximum(abs(points), 1e-4 * (high - low) * ((low <= 0) & (high >= 0)))
        steps = np.maximum(step * np.minimum(sizes, high - low), np.spacing(abs(points).astype(self.dtype)))
        slopes = np.zeros((len(points), self.size, points.shape[1]))
        for index in np.flatnonzero(self.parameters.free):
            shift = steps * (np.arange(points.shape[1]) == index)
            above, below = np.minimum(points + shift, high), np.maximum(points - shift, low)
            rise = np.subtract(*np.split(self.values(np.concatenate([above, below]), np.tile(sets, 2)), 2))
            slopes[..., index] = rise / (above - below)[:, index, None]
        return slopes

    def _trace(self, function: Callable[[Array, Array], Array]) -> Traced:
        source = Source(function, self.parameters.space, (), (np.zeros(1, np.int32),), (), noisy=False)
        return source.trace(lambda point, key, limits, args: [function(point, *args)])

    def _run(self, traced: Traced, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Every call has one tile of rows, so that one compile serves any number of them."""
        count = len(points)
        tiles = np.minimum(np.arange(-(-count // self._tile) * self._tile), count - 1).reshape(-1, self._tile)
        results = [_on_tile(traced, points[rows], sets[rows].astype(np.int32)) for rows in tiles]
        return np.concatenate(results)[:count]


@jax.jit
def _on_tile(traced: Traced, points: Array, sets: Array) -> Array:
    return jax.vmap(lambda point, which: traced(point, jnp.zeros(2, jnp.uint32), [which])[0])(points, sets)


def prediction_of(
    function: Callable[..., Any], parameters: Parameters, point: Array, x: Any, outputs: tuple, dtype: type
) -> Array:
    """What the model gives at one point when it runs in `dtype`, as float64."""
    params, x = parameters.structured(point.astype(dtype)), on_device(x, dtype)
    with jax.enable_x64(dtype is np.float64):
        prediction = function(params, x)
    return as_array(prediction, outputs).astype(np.float64)


def _require_float32_resolves(parameters: Parameters, datasets: Sequence[Dataset]) -> None:
    bounds = np.column_stack([parameters.low, parameters.high])
    ranges = [(f"the bounds of {name}", ends) for name, ends in zip(parameters.names, bounds, strict=True)]
    ranges += [(data.name, data.y[data.precision > 0]) for data in datasets]
    ranges += [("x", column) for data in datasets for column in jax.tree.leaves(data.x)]
    for name, values in ranges:
        if np.ptp(values) and not np.spacing(np.float32(np.abs(values).max())) <= _COARSEST * np.ptp(values):
            raise ValueError(
                f"The model runs only in float32, which cannot resolve {name}. Make the model's arrays inside it or "
                "with NumPy, so that they are float64, or shift and rescale these numbers."
            )


def on_device(x: Any, dtype: type = np.float64) -> Any:
    """JAX arrays, with a table's columns in their given order."""
    if isinstance(x, dict):
        return {key: jnp.asarray(column, dtype) for key, column in x.items()}
    return None if x is None else jnp.asarray(x, dtype)


def as_array(prediction: Any, outputs: tuple) -> Array:
    """What a model returned as one array. Named outputs go side by side, in the order of y's columns."""
    if isinstance(prediction, Mapping):
        if set(prediction) != set(outputs):
            raise ValueError(f"The model returns the outputs {list(prediction)}, but y's columns are {list(outputs)}.")
        prediction = jnp.stack([prediction[name] for name in outputs], axis=-1)
    elif isinstance(prediction, tuple | list) and len(prediction) == len(outputs):
        prediction = jnp.stack(prediction, axis=-1)
    if not isinstance(prediction, Array | np.ndarray | tuple | list | float | int):
        raise TypeError(f"The model must return an array of predictions, but it returned {type(prediction).__name__}.")
    if jnp.iscomplexobj(array := jnp.asarray(prediction)):
        raise TypeError("The model returns complex numbers. Fit the real and imaginary parts as two outputs.")
    return array
