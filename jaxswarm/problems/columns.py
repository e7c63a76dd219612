"""`vmap` that keeps the batch on the last axis all the way through a function.

`jax.vmap` moves the batch to the front as soon as a batched array meets an unbatched one, as in `x - shift`. On a CPU
the objective then starts with a transpose, and reduces along short rows instead of adding whole vectors of points.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

from jaxswarm.problems.cost import primitives_in

# Only these are worth the care. All else goes through `jax.vmap`, which is always right.
_ARITHMETIC = ("add", "add_any", "sub", "mul", "div", "rem", "pow", "atan2", "max", "min", "select_n")
_ELEMENTWISE = frozenset((*_ARITHMETIC, "and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge"))

Value = tuple[Any, bool]  # An array, and whether it has the batch as an extra last axis.


def map_columns(jaxpr: core.Jaxpr, arguments: Sequence[Any], mapped: Sequence[bool]) -> list[Array]:
    """Evaluate `jaxpr` over the last axis of the mapped arguments. Every result gets that last axis."""
    count = next(argument.shape[-1] for argument, flag in zip(arguments, mapped, strict=True) if flag)
    with contextlib.suppress(Exception):  # Another JAX may hold its traces differently, which only costs speed.
        # Effects must be bound in order and with all their context, and Equinox, and so Diffrax, needs some results
        # to stay unbatched. Both are `vmap`'s business.
        if not jaxpr.effects and not any(name.startswith(("unvmap", "nonbatchable")) for name in primitives_in(jaxpr)):
            results = _evaluate(jaxpr, list(zip(arguments, mapped, strict=True)), count)
            return [_batched(result, count) for result in results]
    function = core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr, []))
    return jax.vmap(function, [-1 if flag else None for flag in mapped], -1)(*arguments)


def _evaluate(jaxpr: core.Jaxpr, inputs: list[Value], count: int) -> list[Value]:
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

    def read(atom: Any) -> Value:
        return (atom.val, False) if isinstance(atom, core.Literal) else known[atom]

    for eqn in jaxpr.eqns:
        results = _apply(eqn, [read(atom) for atom in eqn.invars], count)
        known.update(zip(eqn.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(eqn: core.JaxprEqn, inputs: list[Value], count: int) -> list[Value]:
    def bind(*arrays: Any) -> list[Any]:
        with eqn.ctx.manager:
            results = eqn.primitive.bind(*arrays, **eqn.primitive.get_bind_params(eqn.params))
        return list(results) if eqn.primitive.multiple_results else [results]

    if not any(flag for _, flag in inputs):
        return [(result, False) for result in bind(*(array for array, _ in inputs))]
    if eqn.primitive.name == "jit":
        inner = eqn.params["jaxpr"]
        return _evaluate(inner.jaxpr, [(constant, False) for constant in inner.consts] + inputs, count)
    if eqn.primitive.name in _ELEMENTWISE:
        shape = (*eqn.outvars[0].aval.shape, count)  # type: ignore[attr-defined]
        inputs = [(jnp.broadcast_to(_batched(value, count), shape), True) for value in inputs]
    mapping = jax.vmap(bind, [-1 if flag else None for _, flag in inputs], -1)
    return [(result, True) for result in mapping(*(array for array, _ in inputs))]


def _batched(value: Value, count: int) -> Array:
    array, flag = value
    shape = jnp.shape(array)
    return array if flag else lax.broadcast_in_dim(array, (*shape, count), range(len(shape)))
