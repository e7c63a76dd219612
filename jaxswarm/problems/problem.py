"""A named problem, as studies and benchmarks pass it around."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True, eq=False)
class Problem:
    """An objective with its space and, where it is known, its minimum.

    Attributes:
        name: What tables and plots call it.
        fun: `fun(x, *args)` scores one point.
        space: As for `minimize`.
        optimum: The lowest value of `fun`. A study measures errors from it, or from zero if it is None.
        x_optimum: A point that has that value.
        args: Passed to `fun` after the point.
        constraints: As for `minimize`.
        instance: Tells apart problems of one name and dimension. A study's statistics pool them.
    """

    name: str
    fun: Callable[..., Any] = field(repr=False)
    space: Any = field(repr=False)
    optimum: float | None = None
    x_optimum: Any = field(default=None, repr=False)
    args: tuple[Any, ...] = field(default=(), repr=False)
    constraints: Any = field(default=(), repr=False)
    instance: int = 1

    @property
    def dim(self) -> int:
        """The number of scalar variables."""
        return len(self.space)


def as_point(x: Any, dim: int) -> tuple[Any, Any]:
    """Return x as floats, with its array library: NumPy points keep float64 whatever JAX's setting is."""
    xp = np if isinstance(x, np.ndarray) else jnp
    if isinstance(x, list | tuple) and all(isinstance(entry, int | float | np.number) for entry in x):
        xp = np
    x = xp.asarray(x)
    if x.shape[-1:] != (dim,):
        raise ValueError(f"Got a point of shape {x.shape}, expected ({dim},). Pass dim= to get another dimension.")
    return (x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(float)), xp


def transform(matrix: np.ndarray, x: Any) -> Any:
    """Multiply a point, or rows of points, by a matrix."""
    columns = matrix.T.astype(x.dtype)
    # A GPU would otherwise round float32 products to three digits.
    return x @ columns if isinstance(x, np.ndarray) else jnp.matmul(x, columns, precision="highest")


def safe_sqrt(xp: Any, value: Any) -> Any:
    """A square root whose gradient at zero is zero, not NaN."""
    zero = value == 0
    return xp.where(zero, 0, xp.sqrt(xp.where(zero, 1, value)))
