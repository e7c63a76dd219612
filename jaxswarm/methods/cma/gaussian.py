"""The search distribution and its update. Equation numbers are those of Hansen's tutorial, arXiv 1604.00772.

As in Beyer and Sendhoff's MA-ES, a square root of the covariance is updated directly, so nothing is ever decomposed.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.core.pytree import pytree


@pytree
class Gaussian:
    """Samples are mean + width * (root @ z). `root` includes the step size, and is a vector if it is diagonal."""

    mean: Array
    root: Array
    step_path: Array
    shape_path: Array

    @staticmethod
    def round(mean: Array, step_size: Array, diagonal: bool) -> "Gaussian":
        zeros = jnp.zeros_like(mean)
        return Gaussian(
            mean, step_size * (zeros + 1 if diagonal else jnp.eye(len(mean), dtype=mean.dtype)), zeros, zeros
        )

    def steps(self, z: Array) -> Array:
        """(39), for samples in columns."""
        return self.root[:, None] * z if self.root.ndim == 1 else self.root @ z

    @property
    def deviations(self) -> Array:
        """Each coordinate's standard deviation, as a share of its width."""
        return jnp.abs(self.root) if self.root.ndim == 1 else jnp.sqrt((self.root**2).sum(1))

    def stretched(self, factors: Array) -> "Gaussian":
        root = self.root * (factors if self.root.ndim == 1 else factors[:, None])
        return Gaussian(self.mean, root, self.step_path, self.shape_path)


@pytree
class Rates:
    """The constants that follow from the population size. `weights` go by rank, and are negative in the worse half."""

    weights: Array
    mass: Array  # mu_eff
    step: Array  # c_sigma
    damping: Array  # d_sigma
    path: Array  # c_c
    rank_one: Array  # c_1
    rank_mu: Array  # c_mu


def rates_for(sizes: list[int], dim: int, diagonal: bool, dtype: np.dtype) -> Rates:
    """A table with a row for each population size."""
    rows = [_rates(size, max(sizes), dim, diagonal) for size in sizes]
    return jax.tree.map(lambda *column: np.array(column, dtype), *rows)


def _rates(size: int, padded: int, dim: int, diagonal: bool) -> Rates:
    raw = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))  # (49)
    better, worse = np.maximum(raw, 0), np.minimum(raw, 0)
    mass, worse_mass = (part.sum() ** 2 / (part**2).sum() for part in (better, worse))
    step = (mass + 2) / (dim + mass + 3)  # (55)
    damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (dim + 1)) - 1) + step
    path = (4 + mass / dim) / (dim + 4 + 2 * mass / dim)  # (56)
    haste = (dim + 2) / 3 if diagonal else 1  # A diagonal has fewer numbers to learn (Ros and Hansen).
    rank_one = haste * 2 / ((dim + 1.3) ** 2 + mass)  # (57)
    rank_mu = min(1 - rank_one, haste * 2 * (0.25 + mass - 2 + 1 / mass) / ((dim + 2) ** 2 + mass))  # (58)
    limits = (1 + rank_one / rank_mu, 1 + 2 * worse_mass / (mass + 2), (1 - rank_one - rank_mu) / (dim * rank_mu))
    weights = better / better.sum() - min(limits) * worse / worse.sum()  # (50) to (53)
    return Rates(np.pad(weights, (0, padded - size)), mass, step, damping, path, rank_one, rank_mu)  # type: ignore[arg-type]


def adapt(gaussian: Gaussian, z: Array, weights: Array, rates: Rates, width: Array) -> Gaussian:
    """One generation, from the standard normal samples `z` and the weights that their ranks have earned."""
    dim, steps, better = len(z), gaussian.steps(z), jnp.maximum(weights, 0)
    shift = (z * better).sum(1)
    mean = gaussian.mean + width * (steps * better).sum(1)  # (41), (42)

    def accumulate(path: Array, rate: Array, new: Array) -> Array:
        return (1 - rate) * path + jnp.sqrt(rate * (2 - rate) * rates.mass) * new

    step_path = accumulate(gaussian.step_path, rates.step, shift)  # (43)
    length = jnp.sqrt((step_path**2).sum()) / (math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim**2)))
    growth = jnp.exp(jnp.minimum(rates.step / rates.damping * (length - 1), 1))  # (44)
    shape_path = accumulate(gaussian.shape_path, rates.path, jnp.where(length < 1.4 + 2 / (dim + 1), shift, 0))  # (45)

    bounded = jnp.where(weights < 0, weights * dim / (z**2).sum(0), weights)  # (46)
    kept = 1 - (rates.rank_one + rates.rank_mu * weights.sum()) / 2
    root = gaussian.root  # (47), with sqrt(I + G) taken as I + G / 2.
    if root.ndim == 1:
        gain = root * (rates.rank_one * shape_path**2 + rates.rank_mu * (bounded * z**2).sum(1))
    else:
        along = rates.rank_one * (root * shape_path).sum(1)
        gain = along[:, None] * shape_path + rates.rank_mu * (steps * bounded) @ z.T
    return Gaussian(mean, growth * (kept * root + gain / 2), step_path, shape_path)
