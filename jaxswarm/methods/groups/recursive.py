"""Recursive differential grouping (after Sun, Kirley and Halgamuge), which takes about n log n probes.

A group begins as one variable. The variables without a group are lined up, and the effect of moving the group is
measured with the first k of them moved too. Where that effect differs between two values of k, a partner lies between
them, and bisection finds it. The partners join as a layer, and the search repeats until it adds nobody. Many thin
layers mean a chain of groups that overlap.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.box import Box
from jaxswarm.core.pytree import pytree, select
from jaxswarm.core.random import Random
from jaxswarm.core.scores import Record
from jaxswarm.methods.groups.blocks import LONGEST_WHOLE
from jaxswarm.methods.groups.differences import displaced, interacts

_ATTEMPTS = 6  # After each probe that fails, all later ones take other steps.
_CHAIN_PROBES = 30  # About the most that a chain takes for each variable.
_ADVANCE = 0.15  # The share of the allowance by which probes may run ahead of the variables that they have placed.


@pytree
class Grouping:
    """A search for the groups. If probes keep failing or cost too much, all that is left joins the growing group."""

    base: Record
    layer: Array  # (dimensions,): layers are numbered in the order in which they were found. Or -1.
    label: Array  # (dimensions,): the first layer of each one's group, or -1.
    growing: Array  # The label of the group that is being searched for.
    newest: Array  # The layer that is being searched for.
    from_end: Array  # Whether this group is being searched for a second time.
    place: Array  # (dimensions,): in the line of this search, or -1.
    values: Array  # (dimensions + 1, 2): for each k, with the group moved and without.
    ranges: Array  # (dimensions, 2): a stack of pairs of k that have a partner between them.
    height: Array
    opening: Array  # Whether the ends of the line are yet to be probed.
    attempt: Array
    made: Array
    allowance: Array
    random: Random

    @staticmethod
    def around(base: Record, allowance: Array, random: Random) -> "Grouping":
        dim, zero, no = len(base.point), jnp.int32(0), jnp.zeros((), bool)
        none, ranges = jnp.full(dim, -1, jnp.int32), jnp.zeros((dim, 2), jnp.int32)
        values, attempt = jnp.zeros((dim + 1, 2), base.point.dtype), jnp.int32(_ATTEMPTS) * base.score.failed
        search = (none, values, ranges, zero, no, attempt, zero, jnp.asarray(allowance, jnp.float32))
        return Grouping(base, none, none, zero, zero, no, *search, random)._begun(no)

    @property
    def done(self) -> Array:
        return self.height == 0

    def reach(self, start: Array, box: Box) -> Array:
        """A step for each variable, of a length at which probes have not failed."""
        return displaced(start, self.attempt, box, self.random) - start

    def probes(self, rows: int, box: Box) -> tuple[Array, Array]:
        """Points as columns, two for each k, and which of them count."""
        _, counts, live = self._top(rows)
        row, place, start = jnp.arange(rows), self.place[:, None], self.base.point
        group = (self.label == self.growing)[:, None] & (row % 2 == 0)
        moved = jnp.where(place < 0, group, place < counts[jnp.minimum(row // 2, len(counts) - 1)])
        return jnp.where(moved, box.clip(start + self.reach(start, box))[:, None], start[:, None]), live

    def told(self, scores: Array) -> "Grouping":
        (ranges, counts, live), dim = self._top(len(scores)), len(self.label)
        tested, (start, stop) = live[: 2 * len(counts) : 2], ranges.T
        pairs = jnp.where(live, scores, self.base.score.value)[: 2 * len(counts)].reshape(-1, 2)
        values = self.values.at[jnp.where(tested, counts, dim + 1)].set(pairs, mode="drop")
        # At the opening, the first half is the whole line.
        start, stop = jnp.concatenate([start, counts]), jnp.concatenate([counts, stop])
        valid = jnp.where(self.opening, jnp.arange(len(start)) == 0, jnp.tile(tested, 2))
        linked = valid & interacts(values[start, 1], values[start, 0], values[stop, 1], values[stop, 0], dim)
        joins = (linked & (stop - start == 1) & (self.place[:, None] == start)).any(1)
        pushed = linked & (stop - start > 1)
        height = jnp.where(self.opening, 0, self.height - tested.sum(dtype=jnp.int32))
        slots, failed = jnp.where(pushed, height + jnp.cumsum(pushed) - 1, dim), ~jnp.isfinite(pairs).all()
        after = replace(
            self,
            layer=jnp.where(joins, self.newest, self.layer),
            label=jnp.where(joins, self.growing, self.label),
            values=values,
            ranges=self.ranges.at[slots].set(jnp.stack([start, stop], 1), mode="drop"),
            height=height + pushed.sum(dtype=jnp.int32),
            opening=jnp.zeros((), bool),
            attempt=self.attempt + failed,
            made=self.made + live.sum(dtype=jnp.int32),
        )
        return select(after.done | failed, after._begun(failed), after)

    def _top(self, rows: int) -> tuple[Array, Array, Array]:
        """As many ranges from the top of the stack as a batch can halve, the k to probe, and the rows that count."""
        depth, row = jnp.arange(rows // 2), jnp.arange(rows)
        ranges = self.ranges[jnp.maximum(self.height - 1 - depth, 0)]
        counts = jnp.where(self.opening, ranges[:, 1] * (depth == 0), (ranges[:, 0] + ranges[:, 1]) // 2)
        return ranges, counts, row < jnp.where(self.opening, 3, 2 * jnp.minimum(self.height, len(depth)))

    def _begun(self, failed: Array) -> "Grouping":
        """The next search: for the same group if it has grown, since its new members may have other partners.

        A long chain is then searched for again from its far end, so that no layer has a part on either arm.
        """
        members, latest, placed = self.label == self.growing, self.layer.max(), self.label >= 0
        spare = self.allowance * (_ADVANCE + placed.mean()) - self.made
        goes_on = ((latest == self.newest) | failed) & ~placed.all()
        long = (members.sum() > LONGEST_WHOLE) & (latest > self.growing + 3)
        again = ~goes_on & long & ~self.from_end & (spare > _CHAIN_PROBES * members.sum())
        from_end = again | (goes_on & self.from_end)
        layer, label = (jnp.where(again & members, -1, numbers) for numbers in (self.layer, self.label))
        first = jnp.arange(len(label)) == jnp.where(again, jnp.argmax(self.layer), jnp.argmin(label))
        growing = jnp.where(goes_on, self.growing, layer.max() + 1)
        given_up = (self.attempt >= _ATTEMPTS) | ((spare < 0) & ~from_end)
        joins = (label < 0) & (given_up | (first & ~goes_on))
        layer, label = jnp.where(joins, growing, layer), jnp.where(joins, growing, label)
        free = label < 0
        place, count = jnp.where(free, jnp.cumsum(free, dtype=jnp.int32) - 1, -1), free.sum(dtype=jnp.int32)
        return replace(
            self,
            layer=layer,
            label=label,
            growing=growing,
            newest=layer.max() + 1,
            from_end=from_end,
            place=place,
            ranges=self.ranges.at[0].set(jnp.stack([0 * count, count])),
            height=jnp.minimum(count, 1),
            opening=jnp.ones((), bool),
        )
