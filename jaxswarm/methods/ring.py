"""Neighbourhoods on a ring of particle indices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxswarm.core.pytree import select
from jaxswarm.core.scores import Scores

_MOST_PAIRWISE = 128

Entries = tuple[Scores, Array]  # Scores, and the indices of the particles that have them.


def ring_best(scores: Scores, reach: Array | int) -> Array:
    """For each particle, the index of the best within `reach` places either way. Ties go to the lowest index.

    Windows double in length, so the work is N log N whatever the reach, which may differ from trial to trial.
    """
    count = scores.value.shape[0]
    index = jnp.arange(count, dtype=jnp.int32)
    if not isinstance(reach, int) and count <= _MOST_PAIRWISE:
        apart = np.abs(np.arange(count)[:, None] - np.arange(count))
        within = np.minimum(apart, count - apart).astype(np.int32) <= reach
        return (
            jnp.where(within, (scores.ranks() * _MOST_PAIRWISE + index)[:, None], _MOST_PAIRWISE**2).min(0)
            % _MOST_PAIRWISE
        )
    longest = min(2 * reach + 1, count) if isinstance(reach, int) else count
    length = jnp.minimum(2 * reach + 1, count)
    best, span = (scores.map(jnp.asarray), index), jnp.int32(1)
    for shift in (1 << level for level in range(longest.bit_length() - 1)):
        grows = 2 * shift <= length
        rival = jax.tree.map(lambda array, shift=shift: jnp.roll(array, -shift), best)
        best = select(grows & _before(rival, best), rival, best)
        span = jnp.where(grows, 2 * shift, span)
    left, right = (_rolled(best, start % count) for start in (-reach, length - span - reach))
    return jnp.where(_before(right, left), right[1], left[1])


def _before(one: Entries, other: Entries) -> Array:
    return one[0].beats(other[0]) | (~other[0].beats(one[0]) & (one[1] < other[1]))


def _rolled(entries: Entries, start: Array | int) -> Entries:
    def roll(array: Array) -> Array:
        return lax.dynamic_slice_in_dim(jnp.tile(array, 2), start, len(array), allow_negative_indices=False)

    return jax.tree.map(roll, entries)
