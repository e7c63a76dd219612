"""The opening of a chain of methods."""

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.box import Box
from jaxswarm.core.options import GENERATORS
from jaxswarm.core.protocol import Method
from jaxswarm.core.pytree import option, pytree, size
from jaxswarm.core.scores import Scores


@pytree
class Scatter(Method):
    """Scores the guesses, or else `particles` random points, and is done.

    A first stage has a program of its own, since it has no ledger yet. This one compiles in a moment.
    """

    particles: int = size(1)
    rng: str = option(*GENERATORS)

    stays_inside = True

    @property
    def batch(self) -> int:
        return 1

    def first_batch(self, given: int) -> int:
        return 1 if given else self.particles

    def init(self, key: Array, box: Box, budget: Array, points: Array, scores: Scores) -> Array:
        return points[:1]

    def ask(self, state: Array, turn: Array) -> tuple[Array, Array]:
        return state, jnp.zeros(1, bool)

    def tell(self, state: Array, turn: Array, points: Array, scores: Scores) -> Array:
        return state

    def done(self, state: Array) -> bool:
        return True
