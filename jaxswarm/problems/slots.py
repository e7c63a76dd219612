"""One checked variable of a space, and how its coordinates turn into the user's values and back."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxswarm.core.pytree import is_traced
from jaxswarm.problems.precision import USE_FLOAT64, require_no_wrap
from jaxswarm.problems.variables import Choice, Int, Real

MAX_DIM = 1_000_000
_FEWEST_STEPS = 1000


@dataclass(frozen=True, eq=False)
class Slot:
    """`low` and `high` are flat, in the user's units and at the user's precision. A `Choice` is its index."""

    name: str
    shape: tuple[int, ...]
    low: Any
    high: Any
    log: bool = False
    whole: bool = False
    options: np.ndarray | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def limits(self, dtype: np.dtype) -> tuple[Any, Any]:
        """The bounds in `dtype`, rounded inward, since float32(0.1) lies above 0.1."""
        if is_traced((self.low, self.high)):
            return jnp.asarray(self.low, dtype), jnp.asarray(self.high, dtype)
        info = np.finfo(dtype)
        largest = 0.25 / float(info.eps) if self.whole else float(info.max) / 16
        fits = (np.maximum(np.abs(self.low), np.abs(self.high)) <= largest) & (not self.log or self.low >= info.tiny)
        advice = USE_FLOAT64 if dtype.itemsize < 8 else "Rescale it."
        self.require(fits, f"are beyond the range of {dtype}. {advice}")
        if dtype.itemsize < 8 and not self.whole:
            self.require(self._resolved(dtype), f"are too close together for {dtype} to resolve. {advice}")
        low, high = self.low.astype(dtype), self.high.astype(dtype)
        inner_low = np.where(low < self.low, np.nextafter(low, info.max), low)
        inner_high = np.where(high > self.high, np.nextafter(high, info.min), high)
        # A fixed variable may have no number of this type inside it, and then takes the nearest.
        fixed = inner_low > inner_high
        return np.where(fixed, low, inner_low), np.where(fixed, low, inner_high)

    def _resolved(self, dtype: np.dtype) -> np.ndarray:
        """Whether the coordinates are fixed, or can take enough different values."""
        low, high = self.walls(self.low, self.high)
        step = np.maximum(np.spacing(np.maximum(abs(low), abs(high)).astype(dtype)), np.finfo(dtype).tiny)
        if self.log:
            step = np.maximum(step, np.finfo(dtype).eps)
        return (self.low == self.high) | (high - low >= _FEWEST_STEPS * step)

    def walls(self, low: Any, high: Any) -> tuple[Any, Any]:
        """The limits of the coordinates that methods search."""
        xp = jnp if is_traced((low, high)) else np
        if self.log:
            return xp.log(low), xp.log(high)
        margin = (0.5 * self.whole * (high > low)).astype(low.dtype)  # End values get as much room as inner ones.
        return low - margin, high + margin

    def decode(self, coordinates: Any, low: Any, high: Any, xp: Any) -> Any:
        """The variable's values, from coordinates on the last axis."""
        values = coordinates
        if self.log:
            values = clip_rounding(xp.exp(coordinates), low, high, xp)
        elif self.whole:
            values = xp.clip(xp.round(coordinates), low, high).astype(int)
        values = values.reshape(coordinates.shape[:-1] + self.shape)
        return values if self.options is None else self._look_up(values, xp)

    def _look_up(self, index: Any, xp: Any) -> Any:
        assert self.options is not None
        if xp is np:
            return self.options[index]
        table = np.array(self.options.tolist()) if _all_numbers(self.options) else None
        if table is None:
            raise TypeError(
                f"The Choice {self.name} holds {self.options.tolist()!r}, but JAX can pass only numbers. "
                "Wrap the objective in js.external, or choose among indices."
            )
        require_no_wrap(f"The Choice {self.name}", table)
        if len(np.unique(table.astype(jax.dtypes.canonicalize_dtype(table.dtype)))) < len(np.unique(table)):
            raise ValueError(f"The Choice {self.name} has options that float32 cannot tell apart. {USE_FLOAT64}")
        return jnp.asarray(table)[index]

    def encode(self, given: Any) -> Any:
        """Coordinates, as rows, of one value of this variable or of several."""
        values = given if self.options is None else self._indices(given)
        xp = jnp if is_traced(values) else np
        values = xp.asarray(values)
        if values.dtype.kind not in "biuf" or self.shape not in (values.shape, values.shape[1:]) or not values.size:
            raise ValueError(f"x0 must give {self.name} numbers of shape {self.shape}, but it gives {given!r}.")
        rows = values.reshape(-1, self.size)
        if not is_traced((rows, self.low, self.high)):
            self._check_guess(rows)
        return xp.log(rows.astype(float)) if self.log else rows.astype(float)

    def _indices(self, given: Any) -> Any:
        assert self.options is not None
        options = self.options.tolist()
        if isinstance(given, np.ndarray | jax.Array):
            given = given.tolist()
        for index, option in enumerate(options):
            if option is given or option == given:
                return index
        if isinstance(given, list | tuple):
            return [self._indices(item) for item in given]
        raise ValueError(f"x0 gives {self.name} the value {given!r}, which is not one of {options!r}.")

    def _check_guess(self, rows: np.ndarray) -> None:
        # A float32 guess that stands on a bound is inside, although its rounding may say otherwise.
        low, high = (limit.astype(rows.dtype) if rows.dtype.kind == "f" else limit for limit in (self.low, self.high))
        wrong = ~((rows >= low) & (rows <= high)) | (self.whole & (rows % 1 != 0))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                f"x0 is outside the space: {self._element(column)} is {rows[row, column]}, but must be "
                f"{'a whole number ' if self.whole else ''}between {self.low[column]} and {self.high[column]}."
            )

    def require(self, holds: Any, complaint: str) -> None:
        holds = np.broadcast_to(holds, self.low.shape)
        if not holds.all():
            at = int(np.argmin(holds))
            raise ValueError(f"The bounds of {self._element(at)}, ({self.low[at]}, {self.high[at]}), {complaint}")

    def _element(self, at: int) -> str:
        return self.name + "".join(f"[{index}]" for index in np.unravel_index(at, self.shape))


def slot_of(name: str, variable: Real | Int | Choice) -> Slot:
    """Check a variable, and name it in any error."""
    options = _table(name, variable.options) if isinstance(variable, Choice) else None
    ends = (0, len(variable.options) - 1) if isinstance(variable, Choice) else (variable.low, variable.high)
    xp = jnp if is_traced(ends) else np
    try:
        low, high = (xp.asarray(end, float) for end in ends)
        shape = np.broadcast_shapes(low.shape, high.shape, () if variable.shape is None else variable.shape)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The bounds of {name} must be numbers that fit its shape, but it is {variable}.") from error
    if not 0 < math.prod(shape) <= MAX_DIM:
        raise ValueError(f"{name} has shape {shape}, but a space holds from 1 to {MAX_DIM:,} numbers.")
    low, high = (xp.broadcast_to(end, shape).ravel() for end in (low, high))
    slot = Slot(name, shape, low, high, getattr(variable, "log", False), not isinstance(variable, Real), options)
    if xp is np:
        slot.require(np.isfinite(low) & np.isfinite(high), "must be finite numbers. A global search needs a box.")
        slot.require(low <= high, "are reversed. Give (low, high).")
        slot.require(not slot.log or low > 0, "must be positive for a log scale.")
        slot.require(not slot.whole or (low % 1 == 0) & (high % 1 == 0), "must be whole numbers for an Int.")
    return slot


def _table(name: str, options: Any) -> np.ndarray:
    """Numbers of one type make a numeric table. Anything else is kept as it was given."""
    if isinstance(options, str | set | frozenset | dict) or not hasattr(options, "__len__") or not len(options):
        raise ValueError(f"The Choice {name} needs a list of at least one option, but it has {options!r}.")
    items = options.tolist() if isinstance(options, np.ndarray | jax.Array) else list(options)
    if _all_numbers(items) and len({type(item) for item in items}) == 1:
        return np.array(items)
    return np.fromiter(items, object, len(items))


def _all_numbers(items: Any) -> bool:
    return all(isinstance(item, int | float | np.number | np.bool_) for item in items)


def clip_rounding(values: Any, low: Any, high: Any, xp: Any) -> Any:
    """Clip what only rounding can have pushed outside. The slope stays that of `values`, also on a bound."""
    clipped = xp.clip(values, low, high)
    return clipped if xp is np else jax.lax.stop_gradient(clipped) + (values - jax.lax.stop_gradient(values))
