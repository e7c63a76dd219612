"""Starting a run, afresh or from a checkpoint that is shown to belong to it."""

import os
from dataclasses import replace

from jaxswarm.api.assemble import result_of
from jaxswarm.api.recognition import is_revised, manifest_of, require_same, require_same_objective, scored
from jaxswarm.api.result import Result
from jaxswarm.api.setup import Setup
from jaxswarm.engine import checkpoint
from jaxswarm.engine.compiled import CompiledDriver
from jaxswarm.engine.host import HostDriver
from jaxswarm.engine.ledger import Status
from jaxswarm.engine.run import Run
from jaxswarm.engine.trial import ledger_of
from jaxswarm.problems.external import HostObjective

_RENEWED = "The method has changed since the checkpoint was saved, so the search went on from the best points."


def run_of(setup: Setup) -> Run:
    host = setup.source
    return Run(HostDriver(setup.search, host) if isinstance(host, HostObjective) else CompiledDriver(setup.search))


def result_so_far(setup: Setup, run: Run, reason: Status) -> Result:
    table, finished = run.so_far()
    notes = (*setup.notes, *setup.source.notes) if isinstance(setup.source, HostObjective) else setup.notes
    notes = (*notes, _RENEWED) if run.renewed else notes
    result = result_of(run.search, setup.space, table, finished, reason, notes, setup.constraint_shapes)
    return result[0] if setup.lone else result


def checkpointed_run(setup: Setup, place: str | os.PathLike[str], any_tile: bool) -> Run:
    path = checkpoint.file_of(place)
    saved, manifest = checkpoint.load(path), manifest_of(setup)
    if saved is None:
        run = run_of(setup)
        run.keep_in(path, manifest)
        return run
    require_same(saved, setup)
    if not any_tile and saved.layout.tile != setup.search.layout.tile:
        raise saved.refusal(f"was made with other settings: its tile is {saved.layout.tile}")
    run = run_of(replace(setup, search=replace(setup.search, layout=saved.layout)))
    run.resume(saved, manifest, is_revised(saved, setup))
    record = ledger_of(run.so_far()[0]).record
    violation = None if record.score.violation is None else record.score.violation[0]
    require_same_objective(saved, setup, scored(record.point[0], record.score.value[0], violation))
    return run
