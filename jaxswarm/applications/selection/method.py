"""A ring of particles, each a subset of the features."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.box import Box
from jaxswarm.core.protocol import Method
from jaxswarm.core.pytree import pytree
from jaxswarm.core.random import Random
from jaxswarm.core.scores import Scores
from jaxswarm.methods.flight import all_live
from jaxswarm.methods.ring import ring_best

_LEARNING_RATE = 0.5


@pytree
class State:
    best: Array  # (particles, features), of flags.
    scores: Scores
    worth: Array  # By how much each feature seems to lower the value.
    exists: Array  # False for the features that are padding.
    random: Random


@pytree
class SubsetSwarm(Method):
    """Each particle learns from the best of its neighbours, then drops and adds features.

    Attributes:
        least: The fewest features that a particle may hold.
        most: The most.
        worth: A first guess at what each feature is worth.
    """

    least: Any
    most: Any
    worth: Any

    def init(self, key: Array, box: Box, budget: Array, points: Array, scores: Scores) -> State:
        return State(points, scores, self.worth, box.width > 0, Random.of(key))

    def ask(self, state: State, turn: Array) -> tuple[Array, Array]:
        count, random = len(state.best), state.random
        learns, share, kind, reach = random.uniform("move", (4, count), jnp.float32)
        guide = state.best[ring_best(state.scores, 1)]
        copied = (random.uniform("copied", guide.shape, jnp.float32) < 1.5 * share[:, None]) & (learns < 0.5)[:, None]
        subsets = jnp.where(copied, guide, state.best)
        # Mostly one feature changes, but the tail is heavy, since some features only pay when added together.
        changes = (reach**-0.7).astype(jnp.int32) - (subsets != state.best).any(1)
        size, features = subsets.sum(1), state.exists.sum()
        wanted = jnp.clip(size + changes * ((3 * kind).astype(jnp.int32) - 1), self.least, self.most)
        swaps = jnp.where(wanted == size, changes, 0)
        drops = jnp.minimum(jnp.clip(swaps, size - wanted, size), features - wanted)
        dropped = _pick(subsets, drops, -state.worth, random.fork(0))
        added = _pick(~subsets & state.exists, wanted - size + drops, state.worth, random.fork(1))
        return all_live(subsets & ~dropped | added)

    def tell(self, state: State, turn: Array, points: Array, scores: Scores) -> State:
        no_larger = points.sum(1) <= state.best.sum(1)
        kept = scores.beats(state.scores) | (~state.scores.beats(scores) & no_larger)
        best = jnp.where(kept[:, None], points, state.best)
        worth = _learn_worth(state, points, scores)
        return replace(state, best=best, scores=scores.where(kept, state.scores), worth=worth)

    def move(self, state: State) -> State:
        return replace(state, random=state.random.next())


def _pick(among: Array, counts: Array, merit: Array, random: Random) -> Array:
    """Draw `counts` features from each row. Chances fall with a power of the place by merit, from 0 up to 3."""
    order = jnp.lexsort((random.uniform("ties", merit.shape, jnp.float32), -merit))
    places = jnp.cumsum(among[:, order], 1)[:, jnp.argsort(order)].astype(jnp.float32)
    power = 3 * random.uniform("trust", (len(among), 1), jnp.float32) ** 2
    waits = -jnp.log(random.uniform("luck", among.shape, jnp.float32)) * places**power
    return jnp.argsort(jnp.argsort(jnp.where(among, waits, jnp.inf))) < counts[:, None]


def _learn_worth(state: State, points: Array, scores: Scores) -> Array:
    """Share each move's unexplained gain among the features that it changed: normalised least mean squares."""
    gains = state.scores.value - scores.value
    changed = (points.astype(gains.dtype) - state.best) * jnp.isfinite(gains)[:, None]
    surprise = (jnp.where(jnp.isfinite(gains), gains, 0) - changed @ state.worth) / jnp.maximum(abs(changed).sum(1), 1)
    return state.worth + _LEARNING_RATE * (surprise @ changed) / jnp.maximum(abs(changed).sum(0), 1)
