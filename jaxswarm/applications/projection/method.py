"""Flocks that fly over the unit sphere, steered only by the order of their scores."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.box import Box
from jaxswarm.core.protocol import Method
from jaxswarm.core.pytree import pytree, size
from jaxswarm.core.random import Random
from jaxswarm.core.scores import Scores


@pytree
class State:
    centres: Array  # (flocks, dimensions)
    best: Array
    scores: Scores
    flying: Array
    exists: Array  # False for the dimensions that are padding.
    progress: Array
    pace: Array
    random: Random


@pytree
class Flocks(Method):
    """Each flock scatters around its centre, which moves to the mean of its better half, weighted by rank.

    That mean smooths over the steps of an index built on ranks or counts. A flock whose start is a failure rests.

    Attributes:
        first_radius: How far particles scatter at first, as the tangent of an angle.
        last_radius: How far they scatter at the end of the budget.
        particles: The size of each flock, an even number.
    """

    first_radius: Any
    last_radius: Any
    particles: int = size(16)

    def init(self, key: Array, box: Box, budget: Array, points: Array, scores: Scores) -> State:
        pace = (self.particles * (~scores.failed).sum() / budget).astype(points.dtype)
        return State(points, points, scores, ~scores.failed, box.width > 0, jnp.zeros_like(pace), pace, Random.of(key))

    def ask(self, state: State, turn: Array) -> tuple[Array, Array]:
        (flocks, dim), centres = state.centres.shape, state.centres[:, None]
        steps = state.random.normal("scatter", (flocks, self.particles // 2, dim), centres.dtype) * state.exists
        steps -= (steps * centres).sum(2, keepdims=True) * centres
        radius = self.first_radius * (self.last_radius / self.first_radius) ** state.progress
        # In mirrored pairs, so that the scatter itself has no drift.
        steps = jnp.concatenate([steps, -steps], 1) * radius / jnp.sqrt(state.exists.sum() - 1)
        return _unit(centres + steps).reshape(-1, dim), jnp.repeat(state.flying, self.particles)

    def tell(self, state: State, turn: Array, points: Array, scores: Scores) -> State:
        points = points.reshape(len(state.centres), self.particles, -1)
        scores = scores.map(lambda values: values.reshape(points.shape[:2]))
        weights = jnp.maximum(jnp.log((self.particles + 1) / 2) - jnp.log(scores.ranks() + 1.0), 0)
        centres = _unit((weights[..., None] * points).sum(1))
        leaders = Scores(scores.value.min(1))
        better = leaders.beats(state.scores)
        best = jnp.where(better[:, None], points[jnp.arange(len(points)), scores.argbest()], state.best)
        return replace(state, centres=centres, best=best, scores=leaders.where(better, state.scores))

    def move(self, state: State) -> State:
        return replace(state, random=state.random.next(), progress=state.progress + state.pace)


def _unit(rows: Array) -> Array:
    return rows / jnp.linalg.norm(rows, axis=-1, keepdims=True)
