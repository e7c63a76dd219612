"""A generation of any size, worked through in batches of the first population's size.

No weight is known until all of a generation is scored. So one of several batches takes two passes: the first asks
for its points, and the second draws them again, asks for nothing, and learns from them.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.core.pytree import pytree
from jaxswarm.core.scores import Scores
from jaxswarm.methods.cma.gaussian import Sums


@pytree
class Summary:
    """What a generation, or part of one, has shown. A best or a median that has not been met is a failure."""

    sums: Sums
    best: Scores
    median: Scores

    def joined(self, other: "Summary") -> "Summary":
        least = (one.map(jnp.minimum, two) for one, two in ((self.best, other.best), (self.median, other.median)))
        return Summary(jax.tree.map(jnp.add, self.sums, other.sums), *least)

    def blank(self) -> "Summary":
        return Summary(jax.tree.map(jnp.zeros_like, self.sums), self.best.only(False), self.median.only(False))


@pytree
class Generation:
    """How far a generation has come.

    Attributes:
        clock: Counts iterations, round and round. Every generation begins at a multiple of its length.
        waiting: Whether a new run has yet to begin. So the trials of a tile tend to rest from scoring together.
        scores: (batches, particles), with room for the largest population.
        summary: Of the batches that the second pass has been through.
    """

    clock: Array
    waiting: Array
    scores: Scores
    summary: Summary

    def scored(self, place: "Place", scores: Scores) -> "Generation":
        row = jnp.where(place.asks, place.batch, len(self.scores.value))
        return replace(self, scores=self.scores.map(lambda rows, new: rows.at[row].set(new, mode="drop"), scores))

    def ticked(self, restarted: Array, batches: Array) -> "Generation":
        clock = self.clock + 1
        return replace(self, clock=clock, waiting=(self.waiting | restarted) & (_tick(clock, batches) != 0))


@pytree
class Place:
    """Which batch of its generation an iteration is about, and what it does."""

    batch: Any = 0
    asks: Any = True
    learns: Any = True
    ends: Any = True

    @staticmethod
    def of(generation: Generation, batches: Array) -> "Place":
        tick, length, begun = _tick(generation.clock, batches), _length(batches), ~generation.waiting
        passes = (tick < batches, tick >= length - batches, tick == length - 1)
        return Place(tick & (batches - 1), *(begun & each for each in passes))


def _length(batches: Array) -> Array:
    """The iterations that a generation takes, a power of two."""
    return jnp.where(batches == 1, 1, 2 * batches)


def _tick(clock: Array, batches: Array) -> Array:
    return clock & (_length(batches) - 1)
