"""Second differences, as in differential grouping (Omidvar and others).

Two sets of variables interact if what a move of one does to the value depends on whether the other has moved.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxswarm.core.box import Box
from jaxswarm.core.random import Random

_SHORTEST, _LONGEST = 0.15, 0.35  # Of the width. Long steps stand out from rounding, and unequal ones do not cancel.


def displaced(base: Array, attempt: Array, box: Box, random: Random) -> Array:
    """Where probes put each variable: towards the middle, and at each new attempt half as far on the other side."""
    shares = _SHORTEST + (_LONGEST - _SHORTEST) * random.uniform("probes", base.shape, base.dtype)
    length = shares * box.width * jnp.exp2(-attempt.astype(base.dtype))
    if box.discrete is not None:
        length = jnp.where(box.discrete, jnp.maximum(length, 1), length)
    step = jnp.where((base < box.at(jnp.full_like(base, 0.5))) == (attempt % 2 == 0), length, -length)
    return box.clip(jnp.where(box.clip(base + step) == base + step, base + step, base - step))


def interacts(neither: Array, one: Array, other: Array, both: Array, dim: int) -> Array:
    """From the values with these sets moved: whether they interact beyond rounding. A failure is no evidence."""
    values = jnp.stack(jnp.broadcast_arrays(neither, one, other, both))
    # An objective may compute in float32 whatever it is given, and then its values show it.
    single = (lax.reduce_precision(values, 8, 23) == values).all(0)
    epsilon = jnp.where(single, jnp.finfo(jnp.float32).eps, jnp.finfo(values.dtype).eps).astype(values.dtype)
    rounding = (math.sqrt(dim) + 2) * epsilon / 2 * jnp.abs(values).sum(0)  # Sun, Omidvar, Kirley and Li's bound.
    return jnp.isfinite(values).all(0) & (jnp.abs((both - other) - (one - neither)) > rounding)
