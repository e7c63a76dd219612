"""A search under `jit`, `vmap` or `grad`, in which every float that comes out has a derivative that is right or NaN."""

import functools
from dataclasses import replace

import jax
import numpy as np

from jaxswarm.core.scores import Record, Scores
from jaxswarm.engine.job import Search
from jaxswarm.engine.trial import Trial, booked
from jaxswarm.gradients.compiled import run_search
from jaxswarm.gradients.finite import finite_tangents
from jaxswarm.gradients.implicit import implicit_tangents
from jaxswarm.gradients.inputs import Inputs, with_rule
from jaxswarm.gradients.unrolled import run_unrolled
from jaxswarm.problems.objective import Source

KINDS = ("implicit", "finite", "unrolled")


def run_differentiably(search: Search, source: Source, diff: str) -> Trial:
    """The ledgers and samples of all trials. Unless it is unrolled, the search itself is never differentiated."""
    inputs, values = Inputs.of(search, source.space)
    if diff == "unrolled":
        return run_unrolled(inputs, values)
    table = run_search(search)
    if not values:
        return table
    equalities = any(np.any(np.equal(constraint.low, constraint.high)) for constraint in source.constraints)
    rule = functools.partial(finite_tangents, inputs)
    if diff == "implicit":
        rule = functools.partial(implicit_tangents, inputs, equalities)
    ledger = booked(table)
    score = ledger.record.score
    point, value = with_rule(rule, values, (ledger.record.point, score.value))
    violation = None if score.violation is None else inputs.guarded(score.violation, values, score.feasible)
    history, samples = jax.tree.map(lambda array: inputs.guarded(array, values), (ledger.history, table.samples))
    ledger = replace(ledger, record=Record(point, Scores(value, violation)), history=history)
    return replace(table, ledger=ledger, samples=samples)
