"""Starting a run, afresh or from a checkpoint that is shown to belong to it."""

import os
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxswarm import __version__
from jaxswarm.api.assemble import result_of
from jaxswarm.api.result import Result
from jaxswarm.api.setup import Setup
from jaxswarm.core.protocol import describe
from jaxswarm.engine import checkpoint
from jaxswarm.engine.compiled import CompiledDriver
from jaxswarm.engine.host import HostDriver
from jaxswarm.engine.job import Layout
from jaxswarm.engine.ledger import Status
from jaxswarm.engine.run import Run
from jaxswarm.engine.trial import booked
from jaxswarm.problems.external import HostObjective
from jaxswarm.problems.fingerprint import digest
from jaxswarm.problems.identity import code_changed, code_digest, data_digest

_PROBES = 16
_RENEWED = "The method has changed since the checkpoint was saved, so the search went on from the best points."


def run_of(setup: Setup) -> Run:
    host = setup.source
    return Run(HostDriver(setup.search, host) if isinstance(host, HostObjective) else CompiledDriver(setup.search))


def result_so_far(setup: Setup, run: Run, reason: Status) -> Result:
    table, finished = run.so_far()
    error = setup.source.first_error if isinstance(setup.source, HostObjective) else None
    notes = setup.notes if error is None else (*setup.notes, f"Some points raised, the first with {error!r}.")
    notes = (*notes, _RENEWED) if run.renewed else notes
    result = result_of(run.search, setup.space, table, finished, reason, notes)
    return result[0] if setup.lone else result


def checkpointed_run(setup: Setup, place: str | os.PathLike[str], any_tile: bool) -> Run:
    path = checkpoint.file_of(place)
    saved, manifest = checkpoint.load(path), manifest_of(setup)
    if saved is not None:
        require_same(saved, manifest)
        layout = Layout(**saved.manifest["layout"])
        if not any_tile and layout.tile != setup.search.layout.tile:
            raise saved.refusal(f"was made with other settings: its tile is {layout.tile}")
        setup = replace(setup, search=replace(setup.search, layout=layout))
    run = run_of(setup)
    if saved is None:
        run.keep_in(path, manifest)
    else:
        run.resume(saved, manifest, False)
    if saved is not None and not _same_objective(setup, run, saved.manifest["objective"], manifest["objective"]):
        raise saved.refusal("was made with another objective or other constraints, or with other data in them")
    return run


def require_same(saved: checkpoint.Saved, manifest: dict[str, Any]) -> None:
    saved.require(manifest["settings"])
    if code_changed(saved.manifest["method code"], manifest["method code"]):
        raise saved.refusal("was made before the code of its method changed")


def manifest_of(setup: Setup) -> dict[str, Any]:
    search, source = setup.search, setup.source
    job, rules = search.job, search.job.rules
    settings = {
        "dtype": str(setup.space.dtype),
        "space": data_digest([(s.name, s.shape, s.low, s.high, s.log, s.whole, s.options) for s in setup.space.slots]),
        "max_evals": int(rules.max_evals),
        "seed": int(job.seed.first) << 32 | int(job.seed.second),
        "trials": search.count,
        "trial indices": digest(search.indices),
        "x0": data_digest(job.guesses),
        "target": describe(rules.target),
        "patience": describe(rules.patience),
        "noisy": source.noisy,
        "external": isinstance(source, HostObjective),
        "constraints": data_digest([constraint.limits() for constraint in source.constraints]),
        "method": describe(search.stages),
        "history": data_digest(rules.grid),
        "milestones": data_digest(rules.milestones),
        "args": data_digest(source.args),
        "trial_args": data_digest(source.trial_args if isinstance(source, HostObjective) else search.data),
    }
    objective = _code(source) if isinstance(source, HostObjective) else _probe(setup)
    code = code_digest(search.stages[0].method, with_data=True)
    versions = {"jaxswarm": __version__, "jax": jax.__version__}
    return versions | {"settings": settings, "objective": objective, "method code": code}


def _same_objective(setup: Setup, run: Run, then: Any, now: Any) -> bool:
    """Objectives are known by their values, which outlast a new JAX, a new chip or an edited comment."""
    tolerance = 1000 * np.finfo(setup.space.dtype).eps
    if not isinstance(setup.source, HostObjective):
        then, now = np.array(then, float), np.array(now, float)
        scale = np.median(np.abs(np.nan_to_num(then, posinf=0)))
        return np.allclose(then, now, rtol=tolerance, atol=tolerance * scale / 100)
    # A simulator is costly, so it is called only if its code or data seem to have changed, and only at the best point.
    record = jax.tree.map(lambda column: column[:1], booked(run.so_far()[0]).record)
    if (then == now and now[0] is not None) or record.score.failed[0]:
        return True
    if setup.source.noisy:  # Its values cannot be compared, so its code must be the same.
        return not code_changed(then[0], now[0])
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


def _code(source: HostObjective) -> list[str | None]:
    """Digests of the host functions' code, alone and with the data that they can be seen to read."""
    functions = (source.function, *(constraint.fun for constraint in source.constraints))
    return [code_digest(functions), code_digest(functions, with_data=True)]
