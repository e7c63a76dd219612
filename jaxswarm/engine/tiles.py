"""Trials side by side: under `vmap` in a tile, tile after tile in a group, and block after block of iterations."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxswarm.core.backend import Backend, by_backend
from jaxswarm.engine.job import Job, Search, Stage
from jaxswarm.engine.ledger import MAX_EVALS
from jaxswarm.engine.trial import Trial, begin, booked, outcome, step, through_stages

Repeat = Callable[[Job, Stage, Trial], Trial]


def over_lanes(function: Callable[[Trial], Trial], trials: Trial) -> Trial:
    """`vmap`, except for a single lane, where a user's `cond` should stay a branch and slices should stay slices."""
    return jax.vmap(function)(trials) if len(trials.index) > 1 else _only(function, trials)


def over_tiles(function: Callable[[Trial], Trial], trials: Trial, tile: int) -> Trial:
    if len(trials.index) == tile:
        return function(trials)
    tiles = lax.map(function, jax.tree.map(lambda leaf: leaf.reshape(len(leaf) // tile, tile, *leaf.shape[1:]), trials))
    return jax.tree.map(lambda leaf: leaf.reshape(len(trials.index), *leaf.shape[2:]), tiles)


def in_blocks(job: Job, stage: Stage, trials: Trial, iterations: Any = MAX_EVALS, goal: Any = MAX_EVALS) -> Trial:
    """Iterate a tile until the stage is over, `iterations` have passed, or each trial has spent `goal` evaluations."""
    iterate = jax.jit(
        functools.partial(over_lanes, functools.partial(step, job, stage))
    )  # Traced once for all backends.

    def unfinished(carry: tuple[Array, Trial]) -> Array:
        ledger = booked(carry[1])
        return (carry[0] < iterations) & (ledger.nfev < jnp.minimum(ledger.limit, goal)).any()

    def block(backend: Backend, done: Array, trials: Trial) -> tuple[Array, Trial]:
        length = min(backend.block, job.block)
        if length == 1:
            return done + 1, iterate(trials)
        unroll = 1 << max(backend.unroll // stage.method.turns, 1).bit_length() - 1
        return done + length, lax.scan(
            lambda trials, _: (jax.tree.map(_stored, iterate(trials)), None), trials, length=length, unroll=unroll
        )[0]

    return lax.while_loop(unfinished, lambda carry: by_backend(block, *carry), (jnp.int32(0), trials))[1]


def run_whole(search: Search, repeat: Repeat = in_blocks) -> Trial:
    """All stages of all trials as one computation, for calls under `jit`, `vmap` or `grad`."""
    tile = search.layout.tile
    lanes = Trial(*search.lanes(slice(0, search.count), -(-search.count // tile) * tile))
    job, stages, lanes = jax.tree.map(jnp.asarray, (search.job, search.stages, lanes))

    def run_stage(stage: Stage, before: Any, trials: Trial) -> Trial:
        return repeat(job, stage, over_lanes(functools.partial(begin, job, stage, before), trials))

    table = over_tiles(lambda trials: outcome(through_stages(stages, trials, run_stage)), lanes, tile)
    return jax.tree.map(lambda leaf: leaf[: search.count], table)


def _stored(leaf: Array) -> Array:
    """In an unrolled loop XLA would sooner redo earlier iterations than store a population."""
    return lax.optimization_barrier(leaf) if leaf.ndim > 2 else leaf


def _only(function: Callable[[Trial], Trial], trials: Trial) -> Trial:
    return jax.tree.map(lambda leaf: leaf[None], function(jax.tree.map(lambda leaf: leaf[0], trials)))
