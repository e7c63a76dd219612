"""Particle swarm optimisation, the baseline."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.box import Box
from jaxswarm.core.layout import take_columns
from jaxswarm.core.protocol import Method
from jaxswarm.core.pytree import coefficient, option, pytree, size
from jaxswarm.core.random import GENERATORS, Random
from jaxswarm.core.scores import Record, Scores
from jaxswarm.methods.flight import Flight, Swarm, all_live, fly, scheduled, survey
from jaxswarm.methods.ring import ring_best


@pytree
class State:
    swarm: Swarm
    leader: Record  # gBest. Gathering it from the bests, which the flight overwrites, would make a GPU copy them.
    box: Box
    random: Random
    iteration: Array
    iterations: Array


@pytree
class PSO(Method):
    """Particle swarm optimisation.

    Attributes:
        particles: The size of the swarm.
        inertia: w, as a constant or as a (first, last) pair between which it moves linearly over the budget.
        cognitive: c1, the pull towards a particle's own best.
        social: c2, the pull towards its guide.
        max_velocity: The speed limit, as a share of each dimension's width.
        topology: Whether the guide is the best of the swarm ("global") or of a "ring" of neighbours.
        neighbours: How many places the ring reaches each way.
        rng: "hash", or "threefry" to cross-check with JAX's own generator.
    """

    particles: int = size(50)
    inertia: Any = coefficient((0.9, 0.4), shapes=((), (2,)))
    cognitive: Any = coefficient(1.49445, low=0)
    social: Any = coefficient(1.49445, low=0)
    max_velocity: Any = coefficient(0.2, low=0)
    topology: str = option("global", "ring")
    neighbours: int = size(1)
    rng: str = option(*GENERATORS)

    stays_inside = True

    def init(self, key: Array, box: Box, budget: Array, points: Array, scores: Scores) -> State:
        iterations = jnp.maximum(jnp.ceil(jnp.asarray(budget, points.dtype) / self.particles), 1)
        swarm = Swarm.at_rest(points, scores)
        return self.move(
            State(swarm, Record.of(points, scores), box, Random.of(key, self.rng), jnp.int32(0), iterations)
        )

    def ask(self, state: State, turn: Array) -> tuple[Array, Array]:
        return all_live(state.swarm.position.T)

    def tell(self, state: State, turn: Array, points: Array, scores: Scores) -> State:
        swarm = replace(state.swarm, position=points.T)
        leader, _ = state.leader.updated(points, scores)
        return replace(state, swarm=swarm.remember(scores.beats(swarm.scores), scores), leader=leader)

    def move(self, state: State) -> State:
        inertia = scheduled(self.inertia, jnp.minimum(state.iteration / state.iterations, 1))
        flight = Flight(inertia, self.cognitive, self.social, -self.max_velocity, self.max_velocity)
        swarm = fly(state.swarm, self._guide(state), flight, state.box, state.random)
        return replace(state, swarm=swarm, random=state.random.next(), iteration=state.iteration + 1)

    def _guide(self, state: State) -> Array:
        if self.topology == "ring":
            return take_columns(state.swarm.best, ring_best(state.swarm.scores.ranks(), self.neighbours))
        return state.leader.point[:, None]

    def population(self, state: State) -> tuple[Array, Scores]:
        return state.swarm.best.T, state.swarm.scores

    def diagnostics(self, state: State) -> dict[str, Array]:
        return survey(state.swarm.position, state.box)
