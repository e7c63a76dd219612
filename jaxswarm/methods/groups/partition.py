"""Groups of any number and size, in arrays of fixed shape."""

import jax.numpy as jnp
from jax import Array, lax

from jaxswarm.core.pytree import pytree, static


@pytree
class Partition:
    """A block is a group of 2 to `largest` variables, and has the number of its first one.

    All other variables make up the rest, whose number is that of the dimensions.
    """

    group: Array  # (dimensions,)
    column: Array  # (dimensions,): a variable's place in its block.
    order: Array  # (dimensions + largest,): the variables, group after group.
    starts: Array  # (dimensions + 1,): where each group begins in that order.
    sizes: Array  # (dimensions + 1,)
    coupled: Array  # Whether the rest has variables that interact.
    largest: int = static()

    @staticmethod
    def of(label: Array, largest: int) -> "Partition":
        dim = len(label)
        company = jnp.bincount(label, length=dim)[label]
        group = jnp.where((company > 1) & (company <= largest), label, dim)
        sizes, order = jnp.bincount(group, length=dim + 1).astype(jnp.int32), jnp.argsort(group).astype(jnp.int32)
        starts = jnp.cumsum(sizes, dtype=jnp.int32) - sizes
        place = jnp.zeros_like(order).at[order].set(jnp.arange(dim, dtype=jnp.int32))
        column = jnp.where(group < dim, place - starts[group], 0)
        return Partition(group, column, jnp.pad(order, (0, largest)), starts, sizes, (company > largest).any(), largest)

    @property
    def blocks(self) -> Array:
        """Which numbers belong to a block."""
        return (self.sizes > 0).at[-1].set(False)

    @property
    def in_rest(self) -> Array:
        return self.group == len(self.group)

    def members(self, group: Array) -> Array:
        """A block's variables, padded with an index that is out of range."""
        window = lax.dynamic_slice(self.order, (self.starts[group],), (self.largest,))
        return jnp.where(jnp.arange(self.largest) < self.sizes[group], window, len(self.group))
