"""The same trial, driven batch by batch from the host: for objectives that JAX cannot trace, and for ask and tell."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxswarm.core.protocol import Method, propose
from jaxswarm.core.pytree import pytree
from jaxswarm.core.scores import Scores
from jaxswarm.engine.job import Job, Search, Stage
from jaxswarm.engine.programs import Program, program
from jaxswarm.engine.tiles import Tile, all_stopped, handed_to
from jaxswarm.engine.trial import Opening, Trial, booked, close_iteration, enter, noise_keys, open_stage, start
from jaxswarm.problems.external import HostObjective

_FEWEST_RAISED = 4  # A first batch that is smaller, such as a lone guess, is judged together with the next.


@pytree
class Asking:
    """A trial that waits for the scores of a batch. `turn` is None while that is its stage's first batch."""

    trial: Trial
    batch: Opening
    turn: Array | None
    summary: Array  # Whether the stage goes on, and nfev.


def ask_first(job: Job, stage: Stage, before: Method | None, trial: Trial) -> Asking:
    trial, opening = open_stage(job, stage, before, trial)
    return Asking(trial, opening, None, jnp.stack([1, booked(trial).nfev]))


def tell_and_ask(job: Job, stage: Stage, asking: Asking, results: Array) -> Asking:
    """Enter a row of values, and under constraints a row of violations, and ask for the next batch."""
    trial, batch, turn, method = asking.trial, asking.batch, asking.turn, stage.method
    scores = None
    if len(batch.points):
        trial, scores = enter(job, trial, batch.points, Scores.of(*results), batch.live)
    if turn is None:
        trial, turn = start(job, stage, trial, batch, scores), jnp.int32(0)
    else:
        assert scores is not None
        trial = replace(trial, state=method.tell(trial.state, turn, batch.points, scores))
        last = (turn + 1 == method.turns) | ~booked(trial).active

        def move(trial: Trial) -> Trial:
            return close_iteration(job, stage, replace(trial, state=method.move(trial.state)), jnp.ones((), bool))

        trial = move(trial) if method.turns == 1 else lax.cond(last, move, lambda same: same, trial)
        turn = jnp.where(last, 0, turn + 1)
    points, live = propose(method, trial.state, turn, job.box)
    ledger = booked(trial)
    return Asking(trial, Opening(points, ledger.admit(live), None), turn, jnp.stack([ledger.active, ledger.nfev]))


def _keys(job: Job, asking: Asking) -> Array:
    return noise_keys(job, asking.trial, asking.batch.live)


class Dialogue:
    """Asks and tells for tiles of one trial. A tile that it returns has points to score, or is finished."""

    def __init__(self, search: Search) -> None:
        self.search, self.device = search, jax.local_devices(backend="cpu")[0]
        self._job, self._stages = jax.device_put((search.job, search.stages), self.device)
        self._programs: list[tuple[Program, Program, Program]] = []
        for stage in search.stages:
            if type(stage.method).score is not Method.score or stage.method.uses_gradient:
                raise ValueError(
                    f"{type(stage.method).__name__} needs an objective that JAX can trace and differentiate, "
                    "but this one runs on the host, which gives no gradient."
                )

    def programs(self) -> Any:
        """Trace the stages in turn. A short run may never reach the later ones, so they are compiled on first use."""
        job, stages, trial = self.search.job, self.search.stages, Trial(np.int32(0), [])  # type: ignore[arg-type]
        for number, stage in enumerate(stages):
            first = program(ask_first, job, stage, *handed_to(stages, number, trial))
            second = program(tell_and_ask, job, stage, first.shapes, self._blank(first.shapes))
            rest = program(tell_and_ask, job, stage, second.shapes, self._blank(second.shapes))
            yield from () if number else (first, second, rest)
            self._programs.append((first, second, rest))
            trial = second.shapes.trial

    def shapes(self, stage: int, names: Any) -> Any:
        """The shapes of a carry in this stage that has leaves of these names."""
        return self._programs[stage][".turn" in names].shapes

    def trials(self, tile: Tile) -> Trial:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], replace(tile.carry.trial, state=None))

    def finished(self, tile: Tile) -> bool:
        return tile.stage_over

    def open(self, number: int) -> Tile:
        return self._opened(0, Trial(self.search.indices[number], []))

    def points(self, tile: Tile) -> np.ndarray:
        return np.asarray(tile.carry.batch.points)[np.asarray(tile.carry.batch.live)]

    def keys(self, tile: Tile) -> np.ndarray:
        keys = program(_keys, self._job, tile.carry)(self.device, self._job, tile.carry)
        return np.asarray(keys)[np.asarray(tile.carry.batch.live)]

    def tell(self, tile: Tile, values: Any, violations: Any) -> Tile:
        """Take the scores of `points(tile)`, and go on to the next batch that has any."""
        results = self._blank(tile.carry)
        with np.errstate(over="ignore"):  # A value past the range of the dtype is a failure, like any infinity.
            results[:, np.asarray(tile.carry.batch.live)] = values if violations is None else (values, violations)
        tile = self._told(tile, results)
        while not tile.stage_over and not np.asarray(tile.carry.batch.live).any():
            tile = self._told(tile, self._blank(tile.carry))
        return tile

    def _told(self, tile: Tile, results: np.ndarray) -> Tile:
        told = self._programs[tile.stage][1 if tile.carry.turn is None else 2]
        asking = told(self.device, self._job, self._stages[tile.stage], tile.carry, results)
        active, nfev = np.asarray(asking.summary).tolist()
        later = self.search.stages[tile.stage + 1 :]
        if active or not later or all_stopped(asking.trial.ledger, later, self.search.job.rules.max_evals):
            return Tile(tile.stage, asking, not active, nfev)
        return self._opened(tile.stage + 1, asking.trial)

    def _opened(self, stage: int, trial: Trial) -> Tile:
        handed = handed_to(self._stages, stage, trial)
        asking = self._programs[stage][0](self.device, self._job, self._stages[stage], *handed)
        return Tile(stage, asking, False, int(np.asarray(asking.summary)[1]))

    def _blank(self, asking: Asking) -> np.ndarray:
        points = asking.batch.points
        return np.full((1 + self.search.job.constrained, points.shape[0]), np.nan, points.dtype)


class HostDriver(Dialogue):
    """Moves a trial on, a batch at a time, with the user's own functions."""

    threaded = False  # The user's code runs in the caller's thread, where Ctrl-C reaches it.

    def __init__(self, search: Search, objective: HostObjective) -> None:
        super().__init__(search)
        self.objective, self._raised = objective, 0

    def advance(self, number: int, tile: Tile | None, goal: int, device: Any) -> Tile:
        tile = tile or self.open(number)
        points, keys = self.points(tile), self.keys(tile) if self.objective.takes_key else None
        values, violations = self.objective.score(points, keys, number)
        if number == 0 and tile.nfev == self._raised < _FEWEST_RAISED:
            self._raised += len(points) if len(self.objective.errors) >= len(points) else 0
            if self._raised >= _FEWEST_RAISED:
                raise self.objective.errors[0]  # Most likely a bug, which must not pass for a hard problem.
        return self.tell(tile, values, violations)
