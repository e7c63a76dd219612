"""The mean of values that arrive in batches, and how sure it is."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxswarm.core.pytree import pytree


@pytree
class Sample:
    """Any number of samples side by side, updated as by Chan, Golub and LeVeque."""

    count: Array
    mean: Array
    squares: Array  # The sum of the squared deviations from the mean.

    @staticmethod
    def empty(dtype: Any, shape: tuple[int, ...] = ()) -> "Sample":
        return Sample(*[jnp.zeros(shape, dtype)] * 3)

    def added(self, values: Array) -> "Sample":
        """With the finite values along the last axis."""
        finite = jnp.isfinite(values)
        count = self.count + finite.sum(-1, dtype=values.dtype)
        new = count - self.count
        own = jnp.where(finite, values, 0).sum(-1) / jnp.maximum(new, 1)
        gap, share = own - self.mean, new / jnp.maximum(count, 1)
        squares = (jnp.where(finite, values - own[..., None], 0) ** 2).sum(-1) + gap**2 * self.count * share
        return Sample(count, self.mean + gap * share, self.squares + squares)

    @property
    def stderr(self) -> Array:
        """Infinite for fewer than two values."""
        return jnp.where(self.count > 1, jnp.sqrt(self.squares / (self.count * (self.count - 1))), jnp.inf)
