"""The driver for objectives that JAX can trace, whose batches are scored inside compiled chunks of iterations."""

import functools
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array

from jaxswarm.core.protocol import Method
from jaxswarm.engine.devices import workers
from jaxswarm.engine.driver import Driver, Group
from jaxswarm.engine.job import Job, Search, Stage
from jaxswarm.engine.programs import Program, program
from jaxswarm.engine.tiles import in_blocks, over_lanes, over_tiles
from jaxswarm.engine.trial import Trial, begin, booked

_CHUNK_SECONDS = 0.15  # How long Ctrl-C, the clock and the progress bar may have to wait.
_FIRST_CHUNK, _LONGEST_CHUNK = 4, 2**24  # In iterations.
_MOST_GROWTH = 64


@dataclass(frozen=True)
class Begin:
    tile: int

    def __call__(self, job: Job, stage: Stage, before: Method | None, trials: Trial) -> Trial:
        one_tile = functools.partial(over_lanes, functools.partial(begin, job, stage, before))
        return over_tiles(one_tile, trials, self.tile)


@dataclass(frozen=True)
class Chunk:
    tile: int

    def __call__(self, job: Job, stage: Stage, trials: Trial, iterations: Array, goal: Array) -> Trial:
        return over_tiles(lambda tile: in_blocks(job, stage, tile, iterations, goal), trials, self.tile)


class CompiledDriver(Driver):
    callback_share = 0.01

    def __init__(self, search: Search) -> None:
        super().__init__(search, workers())
        self.opening = Begin(search.layout.tile)
        self._iterations = [_FIRST_CHUNK] * len(search.stages)

    def unstarted(self, number: int) -> Trial:
        return Trial(*self.search.lanes(self.search.rows(number), self.search.layout.lanes))

    def following(self, stage: Stage, carry: Trial) -> list[Program]:
        return [program(Chunk(self.search.layout.tile), self.search.job, stage, carry, np.int32(0), np.int32(0))]

    def trials(self, carry: Trial) -> Trial:
        return carry

    def advance(self, number: int, group: Group | None, goal: int, device: Any) -> Group:
        group, (job, stages) = self.opened(number, group, device), self.placed(device)
        iterations, chunk, started = self._iterations[group.stage], self.programs[group.stage][1], time.perf_counter()
        trials = chunk(device, job, stages[group.stage], group.carry, np.int32(iterations), np.int32(goal))
        nfev, limit = np.asarray(booked(trials).nfev), np.asarray(booked(trials).limit)
        active = nfev < limit
        if (active & (nfev < goal)).any():  # Only a chunk that ran to its end shows the pace.
            growth = min(_CHUNK_SECONDS / (time.perf_counter() - started), _MOST_GROWTH)
            self._iterations[group.stage] = min(max(int(iterations * growth), 1), _LONGEST_CHUNK)
        return Group(group.stage, trials, not active.any(), int(nfev.min(where=active, initial=nfev.max())))
