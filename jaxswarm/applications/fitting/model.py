"""A user's model, traced afresh for each fit, and its values and derivatives at rows of parameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.applications.fitting.data import Dataset
from jaxswarm.applications.fitting.parameters import Parameters
from jaxswarm.problems.objective import NOT_TRACEABLE, Source, Traced
from jaxswarm.problems.precision import NeedsFloat32Error, in_float32

ROOM = 2**21  # How many numbers one array of a batch may hold.
_MOST_REVERSE_PASSES = 1024
_STEP = 6e-6  # The cube root of the rounding error, which balances it against a central difference's own.


class Model:
    """Predictions for data sets of one shape, each flattened. Use it inside a float64 scope."""

    def __init__(self, function: Callable[..., Any], parameters: Parameters, datasets: Sequence[Dataset]) -> None:
        self.function, self.parameters, self._first = function, parameters, datasets[0]
        self.size = self._first.y.size
        self._shared = all(each.x is self._first.x for each in datasets)
        inputs = self._first.x if self._shared else jax.tree.map(lambda *x: np.stack(x), *(d.x for d in datasets))
        self._x = on_device(inputs)
        self._tile = max(1, min(16 if len(datasets) < 8 else 128, ROOM // (self.size * parameters.count)))
        try:
            self._values = self._trace_values()
        except NOT_TRACEABLE as error:
            raise TypeError(
                "JAX cannot trace the model: it uses NumPy, math or an `if` on its parameters. Write it with "
                "jax.numpy (jnp.exp for np.exp, jnp.where for `if`) and solve ODEs with Diffrax."
            ) from error
        self._refuse_missing_parameters()
        self._jacobian, self._reverse_considered = self._derivative(jax.jacfwd), False

    def _trace_values(self) -> Traced:
        try:
            return self._trace(self.predict)
        except NeedsFloat32Error:
            self.function = in_float32(self.function)
            return self._trace(self.predict)

    def predict(self, point: Array, which: Array) -> Array:
        """The prediction at one point for one data set, as JAX traces it."""
        x = self._x if self._shared else jax.tree.map(lambda column: column[which], self._x)
        prediction = as_array(self.function(self.parameters.structured(point), x), self._first.outputs)
        wanted = self._first.y.shape
        if [n for n in prediction.shape if n != 1] != [n for n in wanted if n != 1]:
            advice = " For several data sets, use js.fit_many." if prediction.shape == wanted[1:] != () else ""
            raise ValueError(f"The model returns shape {prediction.shape}, but y has shape {wanted}.{advice}")
        return prediction.astype(point.dtype).ravel()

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
        return 1e-7 if self._jacobian is None else 1e-12

    def _refuse_missing_parameters(self) -> None:
        """JAX reads p[3] of three parameters as p[2], which would fit another model in silence. NumPy objects."""
        params = self.parameters.structured((self.parameters.low + self.parameters.high) / 2)
        try:
            jax.eval_shape(lambda: as_array(self.function(params, on_device(self._first.x)), self._first.outputs))
        except IndexError as error:
            raise ValueError(f"The model reads a parameter that the space has no bounds for: {error}.") from error
        except Exception:
            return  # A sound model need not work on NumPy values.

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
        usual, finer = self._differences(points, sets), self._differences(points, sets, _STEP / 7)
        agree = np.linalg.norm(usual - finer, axis=1) < 1e-5 * np.linalg.norm(usual, axis=1)
        if np.any(agree.mean(axis=0)[self.parameters.free] < 0.25) and self.size <= _MOST_REVERSE_PASSES:
            self._jacobian = self._derivative(jax.jacrev)

    def _differences(self, points: np.ndarray, sets: np.ndarray, step: float = _STEP) -> np.ndarray:
        """Central differences, which turn one-sided at a bound."""
        low, high = self.parameters.low, self.parameters.high
        sizes = np.maximum(abs(points), 1e-4 * (high - low) * ((low <= 0) & (high >= 0)))
        steps = np.maximum(step * np.minimum(sizes, high - low), np.spacing(abs(points)))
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


def on_device(x: Any) -> Any:
    """JAX arrays, with a table's columns in their given order."""
    if isinstance(x, dict):
        return {key: jnp.asarray(column) for key, column in x.items()}
    return None if x is None else jnp.asarray(x)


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
