"""A tile: trials that advance together under `vmap`, in compiled chunks."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxswarm.core.protocol import Method
from jaxswarm.engine.job import Job, Search, Stage
from jaxswarm.engine.ledger import Ledger, Status
from jaxswarm.engine.programs import Program, program
from jaxswarm.engine.trial import Trial, begin, booked, step

_CHUNK_SECONDS = 0.15  # How long Ctrl-C, the clock and the progress bar may have to wait.


@dataclass(frozen=True)
class Tile:
    """A tile between two chunks. `carry` is all that it needs to go on, and nothing in it is ever overwritten."""

    stage: int
    carry: Any
    stage_over: bool
    nfev: int  # The fewest evaluations of a trial that is still going.


def begin_tile(job: Job, stage: Stage, before: Method | None, trials: Trial) -> Trial:
    return over_lanes(functools.partial(begin, job, stage, before), trials)


def advance_tile(job: Job, stage: Stage, trials: Trial, iterations: Array, goal: Array) -> tuple[Trial, Array]:
    """Iterate until the stage is over, `iterations` have passed, or each trial has spent `goal` evaluations."""

    def unfinished(carry: tuple[Array, Trial]) -> Array:
        ledger = booked(carry[1])
        return (carry[0] < iterations) & (ledger.nfev < jnp.minimum(ledger.limit, goal)).any()

    def iterate(carry: tuple[Array, Trial]) -> tuple[Array, Trial]:
        return carry[0] + 1, over_lanes(functools.partial(step, job, stage), carry[1])

    done, trials = lax.while_loop(unfinished, iterate, (jnp.int32(0), trials))
    ledger = booked(trials)
    fewest = jnp.where(ledger.active, ledger.nfev, ledger.nfev.max()).min()
    return trials, jnp.stack([done, ledger.active.any(), fewest])


def over_lanes(function: Callable[[Trial], Trial], trials: Trial) -> Trial:
    """`vmap`, except for a single lane, where a user's `cond` should stay a branch and slices should stay slices."""
    if len(trials.index) > 1:
        return jax.vmap(function)(trials)
    return jax.tree.map(lambda leaf: leaf[None], function(jax.tree.map(lambda leaf: leaf[0], trials)))


def handed_to(stages: tuple[Stage, ...], number: int, trials: Trial) -> tuple[Method | None, Trial]:
    """What stage `number` gets from the one before. Most need no state, and so share their programs."""
    if stages[number].takes_population:
        return stages[number - 1].method, trials
    return None, replace(trials, state=None)


def all_stopped(ledger: Ledger, later: tuple[Stage, ...], max_evals: int) -> bool:
    """Whether none of the later stages has anything to do."""
    status = np.asarray(ledger.status)
    waiting = (status == Status.RUNNING) | ((status == Status.PATIENCE) & any(stage.finishing for stage in later))
    return not (waiting & (np.asarray(ledger.nfev) < max_evals)).any()


class CompiledDriver:
    """Moves tiles on, a chunk at a time, with a JAX objective."""

    threaded = True

    def __init__(self, search: Search) -> None:
        self.search = search
        self._programs: list[tuple[Program, Program]] = []
        self._iterations = [4] * len(search.stages)
        self._placed: dict[Any, tuple[Job, tuple[Stage, ...]]] = {}

    def programs(self) -> Any:
        """Trace the stages in turn, and yield each program as soon as it could be compiled."""
        job, stages, count = self.search.job, self.search.stages, np.int32(0)
        trials = Trial(*self.search.lanes(0, self.search.tile))
        for number, stage in enumerate(stages):
            yield (first := program(begin_tile, job, stage, *handed_to(stages, number, trials)))
            trials = first.shapes
            yield (rest := program(advance_tile, job, stage, trials, count, count))
            self._programs.append((first, rest))

    def shapes(self, stage: int, names: Any = ()) -> Any:
        """The shapes of a carry in this stage."""
        return self._programs[stage][0].shapes

    def trials(self, tile: Tile) -> Trial:
        return tile.carry

    def finished(self, tile: Tile) -> bool:
        later = self.search.stages[tile.stage + 1 :]
        return tile.stage_over and (not later or all_stopped(tile.carry.ledger, later, self.search.job.rules.max_evals))

    def advance(self, number: int, tile: Tile | None, goal: int, device: Any) -> Tile:
        if device not in self._placed:
            self._placed[device] = jax.device_put((self.search.job, self.search.stages), device)
        job, stages = self._placed[device]
        if tile is None:
            stage, trials = 0, Trial(*self.search.lanes(number * self.search.tile, (number + 1) * self.search.tile))
        else:
            stage, trials = tile.stage + tile.stage_over, tile.carry
        first, rest = self._programs[stage]
        if tile is None or tile.stage_over:
            trials = first(device, job, stages[stage], *handed_to(stages, stage, trials))
        iterations, started = self._iterations[stage], time.perf_counter()
        trials, summary = rest(device, job, stages[stage], trials, np.int32(iterations), np.int32(goal))
        done, active, nfev = np.asarray(summary).tolist()
        if done == iterations:
            growth = min(_CHUNK_SECONDS / (time.perf_counter() - started), 32)
            self._iterations[stage] = min(max(int(iterations * growth), 1), 2**24)
        return Tile(stage, trials, not active, nfev)
