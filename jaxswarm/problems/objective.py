"""A JAX objective and its constraints, traced afresh on each call and evaluated on batches."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core

from jaxswarm.core.pytree import pytree, static
from jaxswarm.core.scores import Scores
from jaxswarm.problems.columns import map_columns
from jaxswarm.problems.constraints import Constraint
from jaxswarm.problems.cost import largest_array, operations_in
from jaxswarm.problems.fingerprint import Program
from jaxswarm.problems.space import Space

NOT_TRACEABLE = (
    jax.errors.TracerArrayConversionError,
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


@pytree
class Traced:
    """A function of (x, key, *one trial's data). `inputs` are all else that it reads: closures, args and bounds."""

    inputs: list[Any]
    program: Program = static()

    def __call__(self, x: Array, key: Array, data: Sequence[Array]) -> list[Array]:
        return core.jaxpr_as_fun(core.ClosedJaxpr(self.program.jaxpr, []))(*self.inputs, x, key, *data)

    def on_rows(self, points: Array, keys: Array, data: Sequence[Array]) -> list[Array]:
        arguments = [*self.inputs, points.T, keys.T, *data]
        mapped = [False] * len(self.inputs) + [True, keys.ndim == 2] + [False] * len(data)
        return [result.T for result in map_columns(self.program.jaxpr, arguments, mapped)]


@pytree
class Objective:
    """`plain` gives [value] or [value, violation]. `with_gradient` appends the value's gradient.

    Keys travel as their two words, and matter only if `noisy`.
    """

    plain: Traced
    with_gradient: Traced | None
    noisy: bool = static()

    @property
    def constrained(self) -> bool:
        return len(self.plain.program.jaxpr.outvars) == 2

    @property
    def footprint(self) -> int:
        """The most numbers that scoring one point holds in one array."""
        return largest_array(self.plain.program.jaxpr)

    @property
    def work(self) -> int:
        """About how many operations scoring one point takes."""
        return operations_in(self.plain.program.jaxpr)

    def score(self, points: Array, keys: Array, data: Sequence[Array], gradient: bool = False) -> Scores:
        if not gradient:
            return Scores.of(*self.plain.on_rows(points, keys, data))
        assert self.with_gradient is not None
        *results, slopes = self.with_gradient.on_rows(points, keys, data)
        return replace(Scores.of(*results), gradient=slopes)


class Source:
    """The user's functions and arguments, from which programs are traced."""

    def __init__(
        self,
        fun: Callable[..., Any],
        space: Space,
        args: tuple,
        trial_args: tuple,
        constraints: Sequence[Constraint],
        noisy: bool,
    ) -> None:
        self.fun, self.space, self.args, self.constraints, self.noisy = fun, space, args, constraints, noisy
        self.data, self._data_structure = jax.tree.flatten(trial_args)
        self._traced_types: tuple[type, ...] = (np.ndarray, np.number, Array, float, complex, int)

    def objective(self) -> Objective:
        try:
            return Objective(self.trace(self.scores), None, self.noisy)
        except (*NOT_TRACEABLE, TypeError) as error:
            if int in self._traced_types and any(type(leaf) is int for leaf in jax.tree.leaves(self.args)):
                self._traced_types = self._traced_types[:-1]  # An int may be a size or a count, which must be known.
                return self.objective()
            if "positional argument" in str(error):
                error.add_note("The objective and constraints are called as fun(x, *args), with the whole point in x.")
            if not isinstance(error, NOT_TRACEABLE) and "immutable" not in str(error):
                raise
            raise TypeError(
                "JAX cannot trace the objective or a constraint: it uses NumPy, math, assignment or an `if` on its "
                "input. Write it with jax.numpy, or pass js.external(fun) to run it as it is."
            ) from error

    def with_gradient(self, objective: Objective) -> Objective:
        """Add the gradient. This raises whatever JAX raises for a function that it cannot differentiate."""

        def scores_and_gradient(x: Array, *rest: Any) -> list[Array]:
            def value_first(x: Array) -> tuple[Array, list[Array]]:
                scores = self.scores(x, *rest)
                return scores[0], scores

            gradient, scores = jax.grad(value_first, has_aux=True)(x)
            return [*scores, gradient]

        return replace(objective, with_gradient=self.trace(scores_and_gradient))

    def outputs(self, x: Array, key: Array, limits: tuple, args: tuple) -> tuple[Array, list[Array]]:
        """The objective's value at flat coordinates, and the values of each constraint."""
        point = self.space.decode(x, limits)
        keywords = {"key": jax.random.wrap_key_data(key, impl="threefry2x32")} if self.noisy else {}
        value = _one_number(self.fun(point, *args, **keywords)).astype(x.dtype)
        return value, [jnp.asarray(constraint.fun(point, *args)) for constraint in self.constraints]

    def scores(self, x: Array, key: Array, limits: tuple, args: tuple) -> list[Array]:
        value, outputs = self.outputs(x, key, limits, args)
        violations = [c.violation(values, jnp) for c, values in zip(self.constraints, outputs, strict=True)]
        return [value, jnp.asarray(sum(violations), x.dtype)] if violations else [value]

    def trace(self, function: Callable[[Array, Array, tuple, tuple], list[Array]]) -> Traced:
        """Trace `function(x, key, limits, args)` for one point, with the trial's own data at the end of `args`."""
        leaves, structure = jax.tree.flatten(self.args)
        traced = {at: leaf for at, leaf in enumerate(leaves) if self._is_input(leaf)}

        def fresh(limits: tuple, inputs: list, x: Array, key: Array, data: list) -> list[Array]:
            given = dict(zip(traced, inputs, strict=True))
            args = jax.tree.unflatten(structure, [given.get(at, leaf) for at, leaf in enumerate(leaves)])
            return function(x, key, limits, (*args, *jax.tree.unflatten(self._data_structure, data)))

        x, key = jax.ShapeDtypeStruct((self.space.dim,), self.space.dtype), jax.ShapeDtypeStruct((2,), np.uint32)
        data = [jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype) for leaf in self.data]
        closed = jax.make_jaxpr(fresh)(self.space.limits, list(traced.values()), x, key, data)
        return Traced([*closed.consts, *self.space.limits, *traced.values()], Program(opened(closed)))

    def _is_input(self, leaf: Any) -> bool:
        """Numbers and arrays of them are inputs. Flags, text and other objects are part of the program."""
        text = isinstance(leaf, np.ndarray) and leaf.dtype.kind not in "biufc"
        return isinstance(leaf, self._traced_types) and not isinstance(leaf, bool) and not text


def opened(closed: core.ClosedJaxpr) -> core.Jaxpr:
    """The same jaxpr, with its constants as its first inputs."""
    jaxpr = closed.jaxpr
    names = jaxpr.debug_info._replace(arg_names=None)
    return core.Jaxpr([], [*jaxpr.constvars, *jaxpr.invars], jaxpr.outvars, jaxpr.eqns, jaxpr.effects, names)


def _one_number(result: Any) -> Array:
    if not isinstance(result, Array | np.ndarray | np.number | int | float):
        raise TypeError(f"The objective must return one number, but it returned a {type(result).__name__}.")
    value = jnp.asarray(result)
    if value.size != 1 or jnp.iscomplexobj(value):
        raise ValueError(
            f"The objective must return one real number for one point, but it returned {value.dtype} of shape "
            f"{value.shape}. Reduce it, for instance with .sum()."
        )
    return value.reshape(())
