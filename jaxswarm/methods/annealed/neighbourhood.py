"""Each particle's guide: lBest, the annealed best of its neighbourhood."""

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.backend import if_needed
from jaxswarm.core.layout import take
from jaxswarm.core.pytree import pytree
from jaxswarm.core.scores import Scores
from jaxswarm.methods.annealed.annealing import accepts
from jaxswarm.methods.flight import Swarm
from jaxswarm.methods.ring import ring_best


@pytree
class Guides:
    """One guide in each column. In the global phase all of them are gBest."""

    position: Array
    scores: Scores


def update_guides(
    guides: Guides, swarm: Swarm, reach: Array, temperature: Array, uniform: Array, anew: Array
) -> Guides:
    """Steps 5 and 16: offer each guide the best personal best within reach."""

    def offer(leaders: Array) -> Guides:
        offered = swarm.scores.take(leaders)
        accepted = anew | accepts(offered, guides.scores, temperature, uniform)
        position = jnp.where(accepted, take(swarm.best, leaders, axis=1), guides.position)
        return Guides(position, offered.where(accepted, guides.scores))

    partial = 2 * reach + 1 < len(uniform)
    return if_needed(
        partial, lambda: offer(ring_best(swarm.scores, reach)), lambda: offer(swarm.scores.argbest()[None])
    )


def covering_period(first_reach: Array, particles: int, iterations: Array) -> Array:
    """The `updateNeiCount` with which the ring comes to cover the swarm by the end of the phase."""
    return jnp.maximum(iterations // jnp.maximum(particles // 2 - first_reach + 1, 1), 1)
