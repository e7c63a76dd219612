"""Helpers that steer XLA's fusion. None of them changes a value."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

T = TypeVar("T")


def computed_once(values: T) -> T:
    """Keep a CPU from fusing the work behind `values` into each loop that reads them.

    Fused, a gather makes a whole loop scalar, per-particle work is redone for every dimension, and a velocity is drawn
    once for each of its readers. A GPU has arithmetic to spare and few kernel launches, so there it is left to fuse.
    """
    return lax.platform_dependent(values, cpu=lax.optimization_barrier, default=lambda same: same)


def if_needed(needed: Array, general: Callable[[], T], shortcut: Callable[[], T]) -> T:
    """`general()`, or on a CPU the `shortcut()` that equals it where not `needed`, if that holds for the whole tile.

    A plain `cond` would compute both under `vmap`. A GPU would have to wait for the host to choose, so it never does.
    """
    anywhere = lax.platform_dependent(needed, cpu=_in_any_lane, default=lambda _: jnp.ones((), bool))
    return lax.cond(anywhere, general, shortcut)


@jax.custom_batching.custom_vmap
def _in_any_lane(condition: Array) -> Array:
    return condition


_in_any_lane.def_vmap(lambda lanes, batched, condition: (_in_any_lane(condition.any(0)), False))


def take(array: Array, index: ArrayLike, axis: int = 0) -> Array:
    """Gather without the bounds checks and the wrapping of negative indices, which cost more than the gather."""
    where = (slice(None),) * (axis % array.ndim) + (index,)
    return array.at[where].get(mode="promise_in_bounds", wrap_negative_indices=False)


def clamp(value: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """Clip with two selects, which is quicker than a NaN-preserving `clip` and sends a NaN to `low`."""
    value = jnp.where(value >= low, value, low)
    return jnp.where(value <= high, value, high)
