"""The results of all trials, as NumPy arrays that finished groups are copied into."""

from typing import Any

import jax
import numpy as np

from jaxswarm.engine.devices import require_table
from jaxswarm.engine.diagnostics import POSITION_TRIALS
from jaxswarm.engine.job import Search
from jaxswarm.engine.trial import Trial, outcome


def blank_table(search: Search, trials: Trial) -> Trial:
    """Rows for every trial, given the shapes of one or of some. A trial that has not begun has no finite value."""
    lane = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[trials.index.ndim :], leaf.dtype), trials)
    leaves, structure = jax.tree.flatten_with_path(outcome(lane))
    names = [jax.tree_util.keystr(path) for path, _ in leaves]
    sizes = {name: leaf.size * leaf.dtype.itemsize for name, (_, leaf) in zip(names, leaves, strict=True)}
    positions = sizes.pop(".samples.values['positions']", 0)
    require_table(search, sum(sizes.values()), positions)

    def rows(name: str, leaf: Any) -> np.ndarray:
        count = search.count if name in sizes else min(search.count, POSITION_TRIALS)
        return np.full((count, *leaf.shape), np.inf if leaf.dtype.kind == "f" else 0, leaf.dtype)

    table = jax.tree.unflatten(structure, [rows(name, leaf) for name, (_, leaf) in zip(names, leaves, strict=True)])
    table.ledger.record.point[:] = search.job.box.low
    return table


def write_rows(table: Trial, rows: slice, trials: Trial) -> None:
    for column, leaf in zip(jax.tree.leaves(table), jax.tree.leaves(outcome(trials)), strict=True):
        part = column[rows]
        part[:] = np.asarray(leaf)[: len(part)] if trials.index.ndim else leaf
