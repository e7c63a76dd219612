"""A user's space, and the flat box that stands for it."""

import itertools
import numbers
import reprlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxswarm.core.box import Box
from jaxswarm.core.pytree import is_traced
from jaxswarm.problems.slots import MAX_DIM, clip_rounding, slot_of
from jaxswarm.problems.variables import Choice, Int, Real

_FORMS = "a list of (low, high) pairs, or a dict, list or other pytree of js.Real, js.Int, js.Choice and pairs"


class Space:
    """Turns flat coordinates into the user's structure and types, and guesses into coordinates.

    `limits` are the bounds in the user's units. `box` is what methods search: logarithms for log scales, and half a
    unit of extra room around whole numbers.
    """

    def __init__(self, space: Any, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        self._given = _as_vector(space)
        self.structure: Any
        leaves, self.structure = jax.tree.flatten_with_path(self._given, is_leaf=_is_variable)
        if not leaves:
            raise ValueError(f"The space is empty. Give {_FORMS}.")
        self.slots = [_slot("x" + jax.tree_util.keystr(path), leaf) for path, leaf in leaves]
        self._depth = len(leaves[0][0]) + len(self.slots[0].shape)
        ends = [0, *itertools.accumulate(slot.size for slot in self.slots)]
        self.dim, self._spans = ends[-1], [slice(*pair) for pair in itertools.pairwise(ends)]
        if self.dim > MAX_DIM:
            raise ValueError(f"The space holds {self.dim:,} numbers, but the most is {MAX_DIM:,}.")
        limits = [slot.limits(self.dtype) for slot in self.slots]
        self.limits = _joined(limits)
        whole: Any = np.concatenate([np.full(slot.size, slot.whole) for slot in self.slots])
        walls = _joined([slot.walls(*pair) for slot, pair in zip(self.slots, limits, strict=True)])
        self.box = Box(walls[0], walls[1], whole if whole.any() else None)

    def decode(self, coordinates: Any, limits: tuple[Any, Any] | None = None) -> Any:
        """The user's structure, with any leading axes kept. NumPy coordinates give NumPy values."""
        xp = np if isinstance(coordinates, np.ndarray) else jnp
        return self.assemble(self.values(coordinates, xp, limits))

    def decode_rounded(self, coordinates: Any) -> Any:
        """`decode` for traced coordinates of a wider type, which rounding must not push out of the space."""
        with jax.enable_x64(self.dtype == np.float64):
            return self.decode(clip_rounding(coordinates.astype(self.dtype), self.box.low, self.box.high, jnp))

    def with_dtype(self, dtype: Any) -> "Space":
        return Space(self._given, dtype)

    def values(self, coordinates: Any, xp: Any, limits: tuple[Any, Any] | None = None) -> list[Any]:
        """One array for each variable."""
        low, high = self.limits if limits is None else limits
        pairs = zip(self.slots, self._spans, strict=True)
        return [slot.decode(coordinates[..., span], low[span], high[span], xp) for slot, span in pairs]

    def assemble(self, values: list[Any]) -> Any:
        return _in_given_order(self._given, jax.tree.unflatten(self.structure, values))

    def encode(self, guess: Any) -> Any:
        """Coordinates, as rows, of one point, of a list of points, or of a point whose values are stacked."""
        points = guess if self._is_list_of_points(guess) else [guess]
        rows = _concatenate([self._encode_stacked(point) for point in points], axis=0)
        xp = jnp if is_traced((rows, self.box)) else np
        return xp.clip(rows.astype(self.dtype), self.box.low, self.box.high)

    def _is_list_of_points(self, guess: Any) -> bool:
        if self.structure.num_nodes == 1 or type(guess) not in (list, tuple) or not guess:
            return False
        return type(self._given) not in (list, tuple) or _depth(guess) > self._depth

    def _encode_stacked(self, guess: Any) -> Any:
        if type(self._given) in (list, tuple) and isinstance(guess, list | tuple | np.ndarray):
            guess = type(self._given)(guess.T if isinstance(guess, np.ndarray) else guess)
        try:
            values = self.structure.flatten_up_to(guess)
        except (TypeError, ValueError) as error:
            raise ValueError(f"x0 must have the structure of the space. {error}") from None
        columns = [slot.encode(value) for slot, value in zip(self.slots, values, strict=True)]
        if len({len(column) for column in columns}) > 1:
            counts = ", ".join(f"{len(c)} for {slot.name}" for slot, c in zip(self.slots, columns, strict=True))
            raise ValueError(f"x0 must give every variable the same number of guesses, but it gives {counts}.")
        return _concatenate(columns, axis=1)


def _as_vector(space: Any) -> Any:
    """Turn SciPy's `Bounds`, or a sequence of pairs, into one `Real`. Leave any other pytree as it is."""
    if hasattr(space, "lb") and hasattr(space, "ub"):
        return Real(np.atleast_1d(space.lb), np.atleast_1d(space.ub))
    if isinstance(space, np.ndarray | jax.Array):
        if space.ndim != 2 or space.shape[1] != 2:
            raise ValueError(f"An array of bounds must have one (low, high) row per variable, not shape {space.shape}.")
        return Real(space[:, 0], space[:, 1])
    if type(space) not in (list, tuple) or not space:
        return space
    if len(space) > MAX_DIM:
        raise ValueError(f"The space holds {len(space):,} variables, but the most is {MAX_DIM:,}.")
    if all(map(_is_number, space)):
        raise ValueError(f"The space is a flat list of numbers, {space!r}. Give {_FORMS}. A first guess goes in x0=.")
    if _may_be_lows_and_highs(space) or (type(space) is tuple and len(space) == 2 and all(map(_is_array, space))):
        raise _ambiguous("The space", space)
    return Real([pair[0] for pair in space], [pair[1] for pair in space]) if all(map(_is_pair, space)) else space


def _may_be_lows_and_highs(item: Any) -> bool:
    """Whether this reads as (lows, highs), the way of `curve_fit` and pyswarms, and is not plainly a list of pairs."""
    if type(item) not in (list, tuple) or len(item) != 2 or not all(map(_is_row, item)) or is_traced(item):
        return False
    lows, highs = (np.asarray(row, float) for row in item)
    if lows.shape != highs.shape or not (np.all(lows <= highs) and np.any(lows < highs)):
        return False
    kinds = {type(item), *map(type, item)}
    if len(lows) != 2 or (type(item) is tuple and kinds != {tuple}) or any(map(_is_array, item)):
        return True
    # Pairs are also written as lists in a list or as tuples in a tuple, but seldom with one that is fixed or reversed.
    return len(kinds) == 1 and (lows[0] >= lows[1] or highs[0] >= highs[1])


def _ambiguous(name: str, item: Any) -> ValueError:
    return ValueError(
        f"{name}, {reprlib.repr(item)}, is ambiguous. For (lows, highs), write js.Real(lows, highs). "
        "For one (low, high) pair for each variable, write a list of tuples."
    )


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | jax.Array)


def _is_row(item: Any) -> bool:
    return item.ndim == 1 if _is_array(item) else _is_flat_list(item)


def _is_flat_list(item: Any) -> bool:
    return type(item) in (list, tuple) and len(item) > 0 and all(map(_is_number, item))


def _is_number(item: Any) -> bool:
    return item is None or isinstance(item, numbers.Real) or getattr(item, "shape", None) == ()


def _is_pair(item: Any) -> bool:
    if isinstance(item, np.ndarray | jax.Array):
        return item.shape == (2,)
    return type(item) in (list, tuple) and len(item) == 2 and _is_number(item[0]) and _is_number(item[1])


def _is_variable(item: Any) -> bool:
    bounds = _is_flat_list(item) or _is_pair(item) or _may_be_lows_and_highs(item)
    return bounds or isinstance(item, Real | Int | Choice)


def _depth(item: Any) -> int:
    """How many containers and array axes lie around the first value."""
    if isinstance(item, dict):
        return 1 + _depth(item[min(item)]) if item else 1
    return 1 + _depth(item[0]) if isinstance(item, list | tuple) and item else getattr(item, "ndim", 0)


def _slot(name: str, leaf: Any) -> Any:
    if _may_be_lows_and_highs(leaf):
        raise _ambiguous(f"{name} in the space", leaf)
    if _is_pair(leaf):
        leaf = Real(leaf[0], leaf[1])
    if not isinstance(leaf, Real | Int | Choice):
        raise ValueError(f"{name} in the space is {leaf!r}. Give {_FORMS}.")
    return slot_of(name, leaf)


def _concatenate(arrays: list[Any], axis: int) -> Any:
    return (jnp if is_traced(arrays) else np).concatenate(arrays, axis=axis)


def _joined(pairs: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    return _concatenate([low for low, _ in pairs], 0), _concatenate([high for _, high in pairs], 0)


def _in_given_order(given: Any, point: Any) -> Any:
    """JAX sorts the keys of a dict. Users who unpack `values()` expect their own order."""
    return {key: _in_given_order(item, point[key]) for key, item in given.items()} if type(given) is dict else point
