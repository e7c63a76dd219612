"""Builds a benchmark `Problem` from its name, dimension and instance."""

import difflib
import operator
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxswarm.problems import formulas
from jaxswarm.problems.bbob import FORMULAS, HALF_WIDTH, Function
from jaxswarm.problems.bbob_instances import orthogonalise
from jaxswarm.problems.problem import Problem
from jaxswarm.problems.slots import MAX_DIM

MAX_SHIFT = 0.8  # Of the half-width of the box.
MAX_ROTATED_DIM = 2_000
MAX_INSTANCE = 100_000

# The formula, the half-width of the box, and each coordinate of the unshifted optimum.
_CLASSIC = {
    "sphere": (formulas.sphere, 100.0, 0.0),
    "rosenbrock": (formulas.rosenbrock, 2.048, 1.0),
    "ackley": (formulas.ackley, 32.768, 0.0),
    "griewank": (formulas.griewank, 600.0, 0.0),
    "rastrigin": (formulas.rastrigin, 5.12, 0.0),
}
_ALIASES = {"griewanks": "griewank"}

CLASSIC = tuple(_CLASSIC)
BBOB = tuple(f"bbob-f{function}" for function in FORMULAS)


@dataclass(frozen=True, eq=False)
class _Moved:
    """A formula with its optimum moved, and its axes turned about that point. A class, so that it pickles."""

    formula: Callable[[Any, Any], Any]
    centre: np.ndarray
    rotation: np.ndarray | None

    def __call__(self, x: Any) -> Any:
        x, xp = formulas.as_point(x, self.centre.size)
        z = x - self.centre.astype(x.dtype)
        return self.formula(xp, z if self.rotation is None else formulas.transform(self.rotation, z))


def get(name: str, dim: int = 30, instance: int = 1, rotated: bool = False) -> Problem:
    """Return a benchmark function as a `Problem`.

    Args:
        name: One of `CLASSIC` or `BBOB`, in any case. The ending "-rotated" stands for `rotated=True`.
        dim: The number of variables.
        instance: Chooses where the optimum lies, within 0.8 of the half-width from the centre of the box.
            Instance 0 is the textbook function, whose central optimum flatters methods that drift to the centre.
        rotated: Turn the axes about the optimum, so that the variables cannot be solved one at a time.
    """
    key = str(name).strip().lower()
    rotated, key = rotated or key.endswith("-rotated"), key.removesuffix("-rotated")
    if numbered := re.fullmatch(r"bbob[-_]?f?(\d{1,3})", key):
        if rotated:
            raise ValueError(f"{name!r} cannot be rotated: BBOB fixes each function's rotation. Leave rotated out.")
        return bbob(int(numbered[1]), dim, instance)
    key = _ALIASES.get(key, key)
    if key not in _CLASSIC:
        raise ValueError(_unknown(name))
    dim = _whole("dim", dim, 1, MAX_ROTATED_DIM if rotated else MAX_DIM)
    return _classic(key, dim, _whole("instance", instance, 0, MAX_INSTANCE), rotated)


def bbob(function: int, dim: int = 30, instance: int = 1) -> Problem:
    """Return BBOB function 1 to 24, with the shift, rotations and optimal value that COCO gives that instance."""
    fun = Function(
        _whole("A BBOB function", function, 1, len(FORMULAS)),
        _whole("dim of a BBOB function", dim, 2, MAX_ROTATED_DIM),
        _whole("instance of a BBOB function", instance, 1, MAX_INSTANCE),
    )
    at = fun.constants()
    space = [(-HALF_WIDTH, HALF_WIDTH)] * fun.dim
    return Problem(BBOB[fun.function - 1], fun, space, at.f_optimum.item(), at.x_optimum.copy(), instance=fun.instance)


def is_benchmark(fun: Any) -> bool:
    """Whether this is the `fun` of one of these problems."""
    return isinstance(fun, _Moved | Function)


def _classic(name: str, dim: int, instance: int, rotated: bool) -> Problem:
    formula, half_width, textbook = _CLASSIC[name]
    # NumPy promises that RandomState's stream never changes, so an instance is the same in every release.
    random = np.random.RandomState([zlib.crc32(name.encode()), dim, instance])
    shifted = MAX_SHIFT * half_width * random.uniform(-1, 1, dim)
    centre = shifted if instance else np.full(dim, textbook)
    fun = _Moved(formula, centre, orthogonalise(random.standard_normal((dim, dim))) if rotated else None)
    label = f"{name}-rotated" if rotated else name
    return Problem(label, fun, [(-half_width, half_width)] * dim, 0.0, centre.copy(), instance=instance)


def _whole(what: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise ValueError(f"{what} must be a whole number from {least} to {most:,}, got {value!r}.")
    return operator.index(value)


def _unknown(name: str) -> str:
    close = difflib.get_close_matches(str(name).lower(), CLASSIC + BBOB, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"There is no benchmark function {name!r}.{hint} Choose from {', '.join(CLASSIC)}, or bbob-f1 to bbob-f24."
