"""Starting a run, afresh or from a checkpoint that is shown to belong to it."""

import functools
import hashlib
import inspect
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxswarm import __version__
from jaxswarm.api.assemble import result_of
from jaxswarm.api.result import Result
from jaxswarm.api.setup import Setup, with_tile
from jaxswarm.core.protocol import describe
from jaxswarm.engine import checkpoint
from jaxswarm.engine.host import HostDriver
from jaxswarm.engine.ledger import Status
from jaxswarm.engine.run import Run
from jaxswarm.engine.tiles import CompiledDriver
from jaxswarm.engine.trial import booked
from jaxswarm.problems.external import HostObjective
from jaxswarm.problems.fingerprint import digest

_PROBES = 16
_PLAIN = (np.ndarray, np.generic, jax.Array, int, float, complex, str)


def run_of(setup: Setup) -> Run:
    host = setup.source
    return Run(HostDriver(setup.search, host) if isinstance(host, HostObjective) else CompiledDriver(setup.search))


def result_so_far(setup: Setup, run: Run, reason: Status) -> Result:
    table, finished = run.so_far()
    error = setup.source.first_error if isinstance(setup.source, HostObjective) else None
    notes = setup.notes if error is None else (*setup.notes, f"Some points raised, the first with {error!r}.")
    result = result_of(run.search, setup.space, table, finished, reason, notes)
    return result[0] if setup.lone else result


def checkpointed_run(setup: Setup, place: str | os.PathLike[str], any_tile: bool) -> Run:
    path = checkpoint.file_of(place)
    saved, manifest = checkpoint.load(path), manifest_of(setup)
    if saved is not None:
        saved.require(manifest["settings"])
        if not any_tile and saved.manifest["tile"] != setup.search.tile:
            raise saved.refusal(f"was made with other settings: its tile is {saved.manifest['tile']}")
        setup = with_tile(setup, saved.manifest["tile"])
    run = run_of(setup)
    run.keep_in(path, manifest, saved)
    if saved is not None and not _same_objective(setup, run, saved.manifest["objective"], manifest["objective"]):
        raise saved.refusal("was made with another objective or other constraints, or with other data in them")
    return run


def manifest_of(setup: Setup) -> dict[str, Any]:
    search, source = setup.search, setup.source
    job, rules = search.job, search.job.rules
    settings = {
        "dtype": str(setup.space.dtype),
        "space": _digest([(s.name, s.shape, s.low, s.high, s.log, s.whole, s.options) for s in setup.space.slots]),
        "max_evals": int(rules.max_evals),
        "seed": int(job.seed.first) << 32 | int(job.seed.second),
        "trials": search.count,
        "trial indices": digest(search.indices),
        "x0": _digest(job.guesses),
        "target": describe(rules.target),
        "patience": describe(rules.patience),
        "noisy": source.noisy,
        "external": isinstance(source, HostObjective),
        "constraints": _digest([constraint.limits() for constraint in source.constraints]),
        "method": describe(search.stages),
        "history": _digest(rules.grid),
        "milestones": _digest(rules.milestones),
        "args": _digest(source.args),
        "trial_args": _digest(source.trial_args if isinstance(source, HostObjective) else search.data),
    }
    objective = _code(source) if isinstance(source, HostObjective) else _probe(setup)
    return {"jaxswarm": __version__, "jax": jax.__version__, "settings": settings, "objective": objective}


def _same_objective(setup: Setup, run: Run, then: Any, now: Any) -> bool:
    """Objectives are known by their values, which outlast a new JAX, a new chip or an edited comment."""
    tolerance = 1000 * np.finfo(setup.space.dtype).eps
    if not isinstance(setup.source, HostObjective):
        then, now = np.array(then, float), np.array(now, float)
        scale = np.median(np.abs(np.nan_to_num(then, posinf=0)))
        return np.allclose(then, now, rtol=tolerance, atol=tolerance * scale / 100)
    # A simulator is costly, so it is called only if its code or data seem to have changed, and only at the best point.
    record = jax.tree.map(lambda column: column[:1], booked(run.so_far()[0]).record)
    if then == now or record.score.failed[0]:
        return True
    if setup.source.noisy:  # Its values cannot be compared, so its code must be the same.
        return then[0] == now[0]
    results = [result for result in setup.source.score(record.point, None, 0) if result is not None]
    return np.allclose(results, jax.tree.leaves(record.score), rtol=tolerance, atol=0)


def _probe(setup: Setup) -> list:
    """The scores of a few fixed points, for the first trial."""
    job, data = setup.search.job, [leaf[0] for leaf in setup.search.data]
    shares = np.random.RandomState(0).random((_PROBES, job.box.dim)).astype(setup.space.dtype)
    scores = jax.jit(lambda job, data: job.objective.score(job.box.at(shares), jnp.zeros(2, jnp.uint32), data))(
        job, data
    )
    return np.array(jax.tree.leaves(scores)).tolist()


def _code(source: HostObjective) -> list[str]:
    """Digests of the host functions' code, and of the numbers and arrays that they can be seen to read."""
    functions = [source.function, *(constraint.fun for constraint in source.constraints)]
    code, data = zip(*map(_ingredients, functions), strict=True)
    return [_digest(code), _digest(data)]


def _ingredients(function: Any) -> tuple[Any, Any]:
    if isinstance(function, functools.partial):
        code, data = _ingredients(function.func)
        return code, (data, function.args, function.keywords)
    if inspect.isfunction(function):
        seen, code = inspect.getclosurevars(function), function.__code__
        return (code.co_code.hex(), code.co_consts, code.co_names), (
            seen.nonlocals,
            seen.globals,
            function.__defaults__,
        )
    inner = getattr(function, "fun", None) or getattr(function, "__func__", None)
    code, data = _ingredients(inner) if callable(inner) else (type(function).__qualname__, None)
    return code, (data, getattr(getattr(function, "__self__", function), "__dict__", None))


def _digest(tree: Any) -> str:
    """Of the numbers and text in a pytree. Any other object counts by its type alone."""
    parts = []
    for leaf in jax.tree.leaves(tree):
        leaf = leaf.to_numpy() if hasattr(leaf, "to_numpy") else leaf
        if isinstance(leaf, np.ndarray) and leaf.dtype == object:
            parts.append(_digest(leaf.tolist()))
        else:
            parts.append(digest(leaf) if isinstance(leaf, _PLAIN) else type(leaf).__qualname__)
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()
