"""Neighbourhoods on a ring of particle indices."""

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.layout import computed_once, take
from jaxswarm.core.scores import Scores


def ring_best(scores: Scores, reach: Array | int) -> Array:
    """For each particle, the index of the best within `reach` places either way. Ties go to the lowest index.

    Windows double in length, so the work is N log N whatever the reach, which may differ from trial to trial.
    """
    count = scores.value.shape[0]
    index = jnp.arange(count, dtype=jnp.int32)
    longest = min(2 * reach + 1, count) if isinstance(reach, int) else count
    length = jnp.minimum(2 * reach + 1, count)
    lowest = scores.ranks()
    span = jnp.int32(1)
    for shift in (1 << level for level in range(longest.bit_length() - 1)):
        grows = 2 * shift <= length
        lowest = computed_once(jnp.where(grows, jnp.minimum(lowest, jnp.roll(lowest, -shift)), lowest))
        span = jnp.where(grows, 2 * shift, span)
    start = index - reach
    rank = jnp.minimum(take(lowest, start % count), take(lowest, (start + length - span) % count))
    return computed_once(take(scores.order(), rank))
