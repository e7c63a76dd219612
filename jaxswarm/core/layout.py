"""Array operations in the forms that XLA compiles best."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike


def computed_once(values):
    """Keep a CPU from fusing the work behind `values` into each loop that reads them.

    Fused, a gather makes a whole loop scalar, per-particle work is redone for every dimension, and a velocity is drawn
    once for each of its readers. A GPU has arithmetic to spare and few kernel launches, so there it is left to fuse.
    """
    return lax.platform_dependent(values, cpu=lax.optimization_barrier, default=lambda same: same)


def matmul(left: Array, right: Array) -> Array:
    """A GPU would otherwise round float32 products to three digits."""
    return jnp.matmul(left, right, precision="highest")


def take(array: Array, index: ArrayLike, axis: int = 0) -> Array:
    """Gather without the bounds checks and the wrapping of negative indices, which cost more than the gather."""
    where = (slice(None),) * (axis % array.ndim) + (index,)
    return array.at[where].get(mode="promise_in_bounds", wrap_negative_indices=False)


def clamp(value: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """Clip with two selects, which is quicker than a NaN-preserving `clip` and sends a NaN to `low`."""
    value = jnp.where(value >= low, value, low)
    return jnp.where(value <= high, value, high)
