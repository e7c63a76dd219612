"""Test functions with known minima.

Each formula takes z, the offset from the optimum, and is arranged so that nothing cancels near z = 0: the textbook
forms of Ackley, Griewank and Rastrigin lose every digit below about 1e-15, and can go negative.
"""

import difflib
import math
import operator
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxswarm.problems.problem import Problem, as_point, safe_sqrt, transform

MAX_SHIFT = 0.8  # Of the half-width of the box.
MAX_DIM = 1_000_000
MAX_ROTATED_DIM = 2_000
MAX_INSTANCE = 100_000


def _sphere(xp: Any, z: Any) -> Any:
    return xp.sum(z * z, axis=-1)


def _rosenbrock(xp: Any, z: Any) -> Any:
    """The usual sum at x = z + 1. One dimension has no valley, which leaves (x - 1)^2."""
    if z.shape[-1] == 1:
        return _sphere(xp, z)
    head, tail = z[..., :-1], z[..., 1:]
    return xp.sum(100 * (tail - head * (head + 2)) ** 2 + head * head, axis=-1)


def _ackley(xp: Any, z: Any) -> Any:
    radius = safe_sqrt(xp, xp.mean(z * z, axis=-1))
    ripple = 2 * xp.mean(xp.sin(math.pi * z) ** 2, axis=-1)
    return -20 * xp.expm1(-0.2 * radius) - math.e * xp.expm1(-ripple)


def _griewank(xp: Any, z: Any) -> Any:
    frequencies = (0.5 / np.sqrt(np.arange(1, z.shape[-1] + 1))).astype(z.dtype)
    drops = 2 * xp.sin(z * xp.broadcast_to(frequencies, z.shape)) ** 2  # 1 - cos(z / sqrt(i))
    total = xp.sum(drops, axis=-1)
    # Where the product is close to 1, its first-order term has more correct digits than the subtraction.
    ripple = xp.where(total < math.sqrt(xp.finfo(z.dtype).eps), total, 1 - xp.prod(1 - drops, axis=-1))
    return _sphere(xp, z) / 4000 + ripple


def _rastrigin(xp: Any, z: Any) -> Any:
    return xp.sum(z * z + 20 * xp.sin(math.pi * z) ** 2, axis=-1)


# The formula, the half-width of the box, and each coordinate of the unshifted optimum.
_CLASSIC = {
    "sphere": (_sphere, 100.0, 0.0),
    "rosenbrock": (_rosenbrock, 2.048, 1.0),
    "ackley": (_ackley, 32.768, 0.0),
    "griewank": (_griewank, 600.0, 0.0),
    "rastrigin": (_rastrigin, 5.12, 0.0),
}
_ALIASES = {"griewanks": "griewank"}
CLASSIC = tuple(_CLASSIC)


@dataclass(frozen=True, eq=False)
class _Moved:
    """A formula with its optimum moved, and its axes turned about that point. A class, so that it pickles."""

    formula: Callable[[Any, Any], Any]
    centre: np.ndarray
    rotation: np.ndarray | None

    def __call__(self, x: Any) -> Any:
        x, xp = as_point(x, self.centre.size)
        z = x - xp.broadcast_to(self.centre.astype(x.dtype), x.shape)
        return self.formula(xp, z if self.rotation is None else transform(self.rotation, z))


def get(name: str, dim: int = 30, instance: int = 1, rotated: bool = False) -> Problem:
    """Return a benchmark function as a `Problem`.

    Args:
        name: One of `CLASSIC`, in any case. The ending "-rotated" stands for `rotated=True`.
        dim: The number of variables.
        instance: Chooses where the optimum lies, within 0.8 of the half-width from the centre of the box.
            Instance 0 is the textbook function, whose central optimum flatters methods that drift to the centre.
        rotated: Turn the axes about the optimum, so that the variables cannot be solved one at a time.
    """
    key = str(name).strip().lower()
    rotated, key = rotated or key.endswith("-rotated"), key.removesuffix("-rotated")
    key = _ALIASES.get(key, key)
    if key not in _CLASSIC:
        raise ValueError(_unknown(name))
    dim = _whole("dim", dim, 1, MAX_ROTATED_DIM if rotated else MAX_DIM)
    return _classic(key, dim, _whole("instance", instance, 0, MAX_INSTANCE), rotated)


def _classic(name: str, dim: int, instance: int, rotated: bool) -> Problem:
    formula, half_width, textbook = _CLASSIC[name]
    # NumPy promises that RandomState's stream never changes, so an instance is the same in every release.
    random = np.random.RandomState([zlib.crc32(name.encode()), dim, instance])
    shifted = MAX_SHIFT * half_width * random.uniform(-1, 1, dim)
    centre = shifted if instance else np.full(dim, textbook)
    fun = _Moved(formula, centre, _rotation(random, dim) if rotated else None)
    label = f"{name}-rotated" if rotated else name
    return Problem(label, fun, [(-half_width, half_width)] * dim, 0.0, centre.copy(), instance=instance)


def _rotation(random: np.random.RandomState, dim: int) -> np.ndarray:
    """A uniformly drawn orthogonal matrix. Fixing the signs makes it independent of the QR routine."""
    q, r = np.linalg.qr(random.standard_normal((dim, dim)))
    return q * np.sign(np.diag(r))


def _whole(what: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= operator.index(value) <= most:
        raise ValueError(f"{what} must be a whole number from {least} to {most:,}, got {value!r}.")
    return operator.index(value)


def _unknown(name: str) -> str:
    close = difflib.get_close_matches(str(name).lower(), CLASSIC, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"There is no benchmark function {name!r}.{hint} Choose from {', '.join(CLASSIC)}."
