"""Recursive differential grouping (Sun, Kirley and Halgamuge), which takes about n log n probes.

A group begins as one variable. It is tested against all that have no group yet, and a range of those that interacts
with it is halved until single variables are left. They join as a layer, and the search repeats until it adds
nobody. Many thin layers mean a chain of groups that overlap.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.box import Box
from jaxswarm.core.pytree import pytree, select
from jaxswarm.core.random import Random
from jaxswarm.core.scores import Record
from jaxswarm.methods.groups.blocks import LONGEST_WHOLE
from jaxswarm.methods.groups.differences import ATTEMPTS, displaced, interacts

_CHAIN_PROBES = 60  # About the most that a chain takes for each variable.


@pytree
class Grouping:
    """A search for the groups. A batch has a row for the growing group, and two for each range that it tests."""

    base: Record
    layer: Array  # (dimensions,): layers are numbered in the order in which they were found. Or -1.
    label: Array  # (dimensions,): the first layer of each one's group, or -1.
    growing: Array  # The label of the group that is being searched for.
    newest: Array  # The layer that is being searched for.
    from_end: Array  # Whether this group is being searched for a second time.
    place: Array  # (dimensions,): the ranges count the variables that had no group when this search began. Or -1.
    ranges: Array  # (dimensions, 2): a stack of starts and stops.
    height: Array
    attempt: Array
    repeats: Array  # How many ranges on top of the stack have failed, and are to be tested again.
    allowance: Array  # The probes that are left. Then all variables without a group join the growing one.
    random: Random

    @staticmethod
    def around(base: Record, allowance: Array, random: Random) -> "Grouping":
        """Around a point that has failed nothing can be learned, so all variables count as one group."""
        dim, zero, no = len(base.point), jnp.int32(0), jnp.zeros((), bool)
        none, ranges = jnp.full(dim, -1, jnp.int32), jnp.zeros((dim, 2), jnp.int32)
        allowance = jnp.where(base.score.failed, 0, allowance).astype(jnp.int32)
        return Grouping(base, none, none, zero, zero, no, none, ranges, zero, zero, zero, allowance, random)._begun()

    @property
    def done(self) -> Array:
        return self.height == 0

    def probes(self, rows: int, box: Box) -> tuple[Array, Array]:
        """Points as columns, and which of them count."""
        ranges, tested = self._top(rows)
        row = jnp.arange(rows)
        test = jnp.clip((row - 1) // 2, 0, len(tested) - 1)
        place, (start, stop) = self.place[:, None], ranges[test].T
        group = (self.label == self.growing)[:, None] & (place < 0)
        moved = (group & (row % 2 == 0)) | ((row > 0) & (place >= start) & (place < stop))
        away = displaced(self.base.point, self.attempt, box, self.random)
        return jnp.where(moved, away[:, None], self.base.point[:, None]), row <= 2 * tested.sum()

    def told(self, values: Array) -> "Grouping":
        ranges, tested = self._top(len(values))
        (start, stop), dim, last = ranges.T, len(self.label), 2 * len(tested)
        linked, failed = interacts(self.base.score.value, values[0], values[1:last:2], values[2 : last + 1 : 2], dim)
        again = tested & failed & (self.attempt + 1 < ATTEMPTS)
        found, halved = tested & linked & (stop - start == 1), tested & linked & (stop - start > 1)
        joins = (found & (self.place[:, None] == start)).any(1)
        middle = (start + stop) // 2
        new = jnp.concatenate([jnp.stack([start, middle], 1), jnp.stack([middle, stop], 1), ranges])
        pushed, height = jnp.concatenate([halved, halved, again]), self.height - tested.sum(dtype=jnp.int32)
        slots = jnp.where(pushed, height + jnp.cumsum(pushed) - 1, dim)
        after = replace(
            self,
            layer=jnp.where(joins, self.newest, self.layer),
            label=jnp.where(joins, self.growing, self.label),
            ranges=self.ranges.at[slots].set(new, mode="drop"),
            height=height + pushed.sum(dtype=jnp.int32),
            attempt=jnp.where(again.any(), self.attempt + 1, 0),
            repeats=again.sum(dtype=jnp.int32),
            allowance=self.allowance - 1 - 2 * tested.sum(dtype=jnp.int32),
        )
        return select(after.done, after._begun(), after)

    def _top(self, rows: int) -> tuple[Array, Array]:
        """As many ranges from the top of the stack as a batch can test, and which of them it does."""
        depth = jnp.arange((rows - 1) // 2)
        count = jnp.where(self.repeats > 0, self.repeats, self.height)
        return self.ranges[jnp.maximum(self.height - 1 - depth, 0)], depth < count

    def _begun(self) -> "Grouping":
        """The next search: for the same group if it has grown, since its new members may have other partners.

        A long chain is then searched for again from its far end, so that no layer has a part on either arm.
        """
        members, latest = self.label == self.growing, self.layer.max()
        grown = (latest == self.newest) & (self.label < 0).any()
        long = (members.sum() > LONGEST_WHOLE) & (latest > self.growing + 3)
        again = ~grown & long & ~self.from_end & (self.allowance > _CHAIN_PROBES * members.sum())
        layer, label = (jnp.where(again & members, -1, numbers) for numbers in (self.layer, self.label))
        first = jnp.where(again, jnp.argmax(self.layer), jnp.argmin(label))
        growing = jnp.where(grown, self.growing, layer.max() + 1)
        joins = (label < 0) & ((self.allowance <= 0) | (~grown & (jnp.arange(len(label)) == first)))
        layer, label = jnp.where(joins, growing, layer), jnp.where(joins, growing, label)
        free = label < 0
        place, count = jnp.where(free, jnp.cumsum(free, dtype=jnp.int32) - 1, -1), free.sum(dtype=jnp.int32)
        return replace(
            self,
            layer=layer,
            label=label,
            growing=growing,
            newest=layer.max() + 1,
            from_end=again | (grown & self.from_end),
            place=place,
            ranges=self.ranges.at[0].set(jnp.stack([0 * count, count])),
            height=jnp.minimum(count, 1),
        )
