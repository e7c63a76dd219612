"""Groups of any number and size, in arrays of fixed shape."""

import jax.numpy as jnp
from jax import Array, lax

from jaxswarm.core.pytree import pytree, static

LONGEST_WHOLE = 64  # A chain of more variables is cut into windows.
_HALF_WINDOW = int(__import__("os").environ.get("HW", 12))  # Variables, rounded to whole layers.


@pytree
class Blocks:
    """A block is a group of 2 to `largest` variables, or a window on a longer chain of overlapping groups.

    Windows come in two series, half a window apart, so that whatever lies at the edge of one is inside another. Each of
    the n variables thus has two seats: its own number, and that plus n. Blocks are numbered below 2 n likewise. Number
    2 n is the rest, which has the variables that are in no block.
    """

    block: Array  # (2 n,): each seat's block, or 2 n + 1 for a second seat that is empty.
    column: Array  # (2 n,): a seat's place in its block.
    order: Array  # (2 n + largest,): the seats, block after block.
    starts: Array  # (2 n + 1,): where each block begins in that order.
    sizes: Array  # (2 n + 1,)
    coupled: Array  # Whether the rest has variables that interact.
    largest: int = static()

    @staticmethod
    def of(label: Array, layer: Array, largest: int) -> "Blocks":
        """From each variable's group and layer, as `Grouping` numbers them."""
        dim, depth = len(label), layer - label
        company, layers = _count(label, dim), jnp.zeros_like(label).at[label].max(depth + 1)[label]
        half = jnp.maximum((_HALF_WINDOW * layers + company // 2) // company, 1)
        cut = (company > LONGEST_WHOLE) & (layers > 3 * half)
        first = jnp.where(cut, layer - depth % (2 * half), label)
        second = jnp.where(cut & (depth >= half), dim + layer - (depth - half) % (2 * half), 2 * dim + 1)
        block = jnp.concatenate([first, second])
        too_large = (block < 2 * dim) & (_count(block, 2 * dim + 2) > largest)
        coupled = jnp.zeros(dim, bool).at[jnp.tile(label, 2)].max(too_large)[label]
        block = jnp.where(jnp.tile(coupled | (company == 1), 2), 2 * dim + jnp.arange(2 * dim) // dim, block)
        sizes = jnp.bincount(block, length=2 * dim + 2).astype(jnp.int32)
        order, starts = jnp.argsort(block).astype(jnp.int32), jnp.cumsum(sizes, dtype=jnp.int32) - sizes
        place = jnp.zeros_like(order).at[order].set(jnp.arange(2 * dim, dtype=jnp.int32))
        column = jnp.where(block < 2 * dim, place - starts[block], 0)
        order = jnp.pad(order, (0, largest))
        return Blocks(block.astype(jnp.int32), column, order, starts[:-1], sizes[:-1], coupled.any(), largest)

    @property
    def rest(self) -> int:
        return len(self.block)

    @property
    def present(self) -> Array:
        """Which numbers belong to a block."""
        return (self.sizes > 0).at[-1].set(False)

    @property
    def in_rest(self) -> Array:
        return self.block[: self.rest // 2] == self.rest

    def seats(self, block: Array) -> tuple[Array, Array]:
        """A block's seats and their variables, each padded with an index that is out of range."""
        seats = lax.dynamic_slice(self.order, (self.starts[block],), (self.largest,))
        used = (jnp.arange(self.largest) < self.sizes[block]) & (block < self.rest)
        return jnp.where(used, seats, self.rest), jnp.where(used, seats % (self.rest // 2), self.rest)

    def places(self, block: Array) -> tuple[Array, Array]:
        """For each variable, whether it is in this block, and its place there."""
        dim = self.rest // 2
        blocks, columns = (lax.dynamic_slice(a, (block // dim * dim,), (dim,)) for a in (self.block, self.column))
        return blocks == block, columns

    def overlapping(self, block: Array) -> Array:
        """The blocks that share a variable with this one, with repeats and with numbers that are out of range."""
        seats, _ = self.seats(block)
        return jnp.where(seats < self.rest, self.block[(seats + self.rest // 2) % self.rest], self.rest + 1)


def _count(numbers: Array, limit: int) -> Array:
    """How often each entry occurs."""
    return jnp.bincount(numbers, length=limit).astype(jnp.int32)[numbers]
