"""A whole search as one JAX computation, for calls under `jit`, `vmap` or `grad`."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxswarm.engine.job import Search
from jaxswarm.engine.ledger import MAX_EVALS
from jaxswarm.engine.table import outcome
from jaxswarm.engine.tiles import advance_tile, begin_tile, handed_to
from jaxswarm.engine.trial import Trial


def run_inline(search: Search) -> Trial:
    """The ledgers and samples of all trials. No derivative passes through: see `jaxswarm.gradients`."""
    lanes = Trial(*search.lanes(0, search.tiles * search.tile))
    job, stages, lanes = jax.tree.map(_constant, (search.job, search.stages, lanes))

    def run_tile(trials: Trial) -> Trial:
        for number, stage in enumerate(stages):
            trials = begin_tile(job, stage, *handed_to(stages, number, trials))
            trials, _ = advance_tile(job, stage, trials, jnp.int32(MAX_EVALS), jnp.int32(MAX_EVALS))
        return outcome(trials)

    tiles = lax.map(run_tile, jax.tree.map(lambda leaf: leaf.reshape(-1, search.tile, *leaf.shape[1:]), lanes))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[: search.count], tiles)


def _constant(leaf: jax.Array) -> jax.Array:
    return lax.stop_gradient(jnp.asarray(leaf))
