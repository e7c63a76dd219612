"""Sines and cosines as polynomials, since XLA computes them one number at a time on a CPU."""

import math
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_HALF_PI = Fraction("3.14159265358979323846264338327950288419716939937510") / 2
# By the size of a float: the bits in a count of quarter turns, and the terms of Taylor's series up to pi / 4.
_LIMITS = {4: (12, 5), 8: (20, 9)}


def has_polynomial(dtype: np.dtype) -> bool:
    return dtype in (np.float32, np.float64)


def sine(angles: Array, cosine: bool) -> Array:
    """Within two units in the last place. Angles too large to reduce here go to XLA's own function."""
    flat = lax.optimization_barrier(angles).ravel()  # One long row, so that no vector is left half empty.
    limit = flat.dtype.type(2 ** _LIMITS[flat.dtype.itemsize][0])

    def mixed(flat: Array) -> Array:
        return lax.select(lax.abs(flat) > limit, (lax.cos if cosine else lax.sin)(flat), _polynomial(flat, cosine))

    whole = np.dtype(f"int{8 * flat.dtype.itemsize}")  # Sizes are in the order of their bits, whose maximum is quicker.
    largest = lax.bitcast_convert_type(lax.abs(flat), whole).max()
    result = lax.cond(largest > limit.view(whole), mixed, lambda flat: _polynomial(flat, cosine), flat)
    return lax.optimization_barrier(result.reshape(angles.shape))


def _polynomial(angles: Array, cosine: bool) -> Array:
    bits, terms = _LIMITS[angles.dtype.itemsize]
    quarters = jnp.rint(angles * (2 / math.pi))
    rest = angles
    for piece in _pieces(np.finfo(angles.dtype).nmant - bits):
        rest = rest - quarters * piece
    square, quadrant = rest * rest, quarters.astype(jnp.int32) + int(cosine)
    odd, even = rest + rest * square * _series(square, 3, terms - 1), 1 + square * _series(square, 2, terms - 1)
    size = jnp.where(quadrant & 1 == 0, odd, even)
    return jnp.where(quadrant & 2 == 0, size, -size)


def _pieces(bits: int) -> list[float]:
    """Cody and Waite's split of pi / 2. The first two pieces are so short that their multiples are exact."""
    first, both = (Fraction(math.floor(_HALF_PI * 2**places), 2**places) for places in (bits, 2 * bits + 1))
    return [float(first), float(both - first), float(_HALF_PI - both)]


def _series(square: Array, first_power: int, terms: int) -> Array:
    *others, total = ((-1) ** (term + 1) / math.factorial(first_power + 2 * term) for term in range(terms))
    for coefficient in reversed(others):
        total = total * square + coefficient
    return total
