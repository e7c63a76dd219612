"""Turns the arguments of `minimize` or `Optimizer` into a search that the engine can run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxswarm.api.finish import (
    resolve_polish,
    with_gradient,
    with_gradient_stages,
    with_measurement,
    with_recheck,
    with_sqp_stages,
)
from jaxswarm.api.local import prepared_sqp
from jaxswarm.api.plan import first_batch, require_budget, resolve_method, search_stages, with_rng
from jaxswarm.api.settings import as_arguments, budget_of, keys_of, rules_of, seed_of, trials_of
from jaxswarm.api.task import Task
from jaxswarm.core.protocol import Method
from jaxswarm.core.pytree import whole_number
from jaxswarm.engine.devices import Needs, choose_block, choose_layout, joins_lanes, require_memory
from jaxswarm.engine.job import Job, Layout, Search, Stage, chain
from jaxswarm.gradients.sqp import SQP
from jaxswarm.problems.benchmarks import is_benchmark
from jaxswarm.problems.constraints import Constraint
from jaxswarm.problems.external import HostObjective
from jaxswarm.problems.identity import Subject
from jaxswarm.problems.source import Source
from jaxswarm.problems.space import Space

MAX_TILE = 2**20


@dataclass(frozen=True)
class Request:
    """The arguments as they were given. See `minimize`."""

    fun: Callable[..., Any]
    space: Any
    on_host: bool
    dtype: np.dtype
    constraints: list[Constraint]
    method: Any = "auto"
    max_evals: Any = None
    trials: Any = None
    seed: Any = 0
    args: Any = ()
    trial_args: Any = ()
    x0: Any = None
    noisy: bool | str = False
    target: Any = None
    patience: Any = None
    tile: Any = None
    rng: str | None = None
    history: Any = 128
    milestones: Any = ()
    diagnostics: Any = False
    abreast: bool = False  # Whether all trials must be under way at once.
    polish: Any = None
    listed: bool = True  # Whether the constraints came as a list, and not as one.
    trial_space: Any = None
    trial_x0: Any = None
    measured: bool = True  # Whether a noisy result is measured at the end.


@dataclass(frozen=True)
class Setup:
    """`lone` is true for a call without trials, whose result has no leading axis.

    `asker` names what asked for gradients by name, if anything did. The fields after it are what a checkpoint
    records: the method or "auto", a polish that was named, and `rng` and `diagnostics`.
    """

    search: Search
    space: Space
    source: Source | HostObjective
    lone: bool
    notes: tuple[str, ...] = ()
    asker: str | None = None
    method: Any = "auto"
    polish: Method | None = None
    rng: str | None = None
    diagnostics: Any = ()
    listed: bool = True
    keys: str | None = None

    @cached_property
    def subject(self) -> Subject:
        return Subject(self.source, self.search.job.objective)

    @property
    def constraint_shapes(self) -> list[tuple[int, ...]] | tuple[int, ...]:
        """A list of them, or the shape of a constraint that was given alone."""
        return self.source.shapes if self.listed or not self.source.shapes else self.source.shapes[0]


def set_up(request: Request) -> Setup:
    """Check everything, and trace the objective. Call this in the scope of `engine.programs.precision`."""
    space = Space(request.space, request.dtype, request.x0, request.trial_space, request.trial_x0)
    method, guesses = resolve_method(request.method), space.start
    indices, trial_args = trials_of(request.trials, as_arguments(request.trial_args), space.trials)
    kind = HostObjective if request.on_host else Source
    source = kind(request.fun, space, as_arguments(request.args), trial_args, request.constraints, bool(request.noisy))
    objective = source.objective() if isinstance(source, Source) else None

    max_evals, given = budget_of(request.max_evals, space.dim), 0 if guesses is None else len(guesses)
    polish = resolve_polish(request.polish)
    named = polish if isinstance(polish, Method) else None
    asker, unasked = _asker(method, named), isinstance(method, str) and polish is not None
    objective, notes = with_gradient(source, objective, asker, unasked)
    objective, sqp = prepared_sqp(source, objective, guesses, named, unasked, request.rng)
    gradients = isinstance(method, str) and objective is not None and objective.with_gradient is not None
    workers = source.workers if isinstance(source, HostObjective) else 1
    task = Task(space.box, max_evals, given, bool(request.constraints), source.noisy, gradients and not source.noisy, workers, space.orders)
    stages = search_stages(method, task, request.rng, request.diagnostics)
    require_budget(stages, task)
    if sqp is None:
        stages = with_gradient_stages(stages, task, named, request.patience is not None, request.rng)
    else:
        stages, notes = with_sqp_stages(stages, task, sqp, unasked and task.constrained and not task.noisy, named), ()
    keys, noisy = keys_of(request.noisy), task.noisy or (False if request.on_host else None)
    if task.noisy and request.measured:  # A benchmark's noise is there to be faced, and a shared key would cancel it.
        stages = with_measurement(stages, task, keys or ("independent" if is_benchmark(request.fun) else None))
    elif request.on_host:
        stages = with_recheck(stages, task)

    stops = (request.target, request.patience, request.history, request.milestones)
    rules = rules_of(max_evals, first_batch(stages[0], given), request.dtype, *stops)
    if stages[0].watched and rules.grid is None:
        raise ValueError("Diagnostics are sampled like the history, so they need history= to be at least 1.")
    job = Job(objective, space.box, rules, seed_of(request.seed), guesses, task.constrained, noisy=noisy)
    job = job if space.rows is None else replace(job, own=jax.tree.structure(space.rows))
    job = job if sqp is None else replace(job, followed=sqp.constraints)
    job = replace(job, contest=any(stage.if_leading for stage in stages))
    count = 1 if indices is None else len(indices)
    stages = list(chain(stages, request.dtype))
    data = jax.tree.leaves((None if request.on_host else trial_args, space.rows))
    needs = Needs.of(job, stages, data)
    layout = _layout(request, stages, needs, None if indices is None else count)
    job = replace(job, block=choose_block(needs, stages, layout.tile, request.abreast))
    require_memory(job, needs, count, layout, request.abreast)
    numbers = np.arange(count, dtype=np.int32) if indices is None or isinstance(indices, range) else indices
    search = Search(job, tuple(stages), numbers.astype(np.int32), data, layout)
    if objective is not None and joins_lanes(search):
        search = replace(search, job=replace(job, objective=replace(objective, joined=True)))
    recorded = method if isinstance(method, str) else with_rng(method, request.rng)
    records = (recorded, named, request.rng, stages[0].watched)
    return Setup(search, space, source, indices is None, notes, asker, *records, request.listed, keys)


def _asker(method: Any, polish: Method | None) -> str | None:
    if getattr(method, "uses_gradient", False):
        return type(method).__name__
    return None if polish is None or isinstance(polish, SQP) else "polish"


def _layout(request: Request, stages: list[Stage], needs: Needs, trials: int | None) -> Layout:
    """A lone trial pays for no padding."""
    if request.on_host or (trials is None and request.tile is None):
        return Layout()
    tile = None if request.tile is None else whole_number("tile", request.tile, 1, MAX_TILE)
    return choose_layout(needs, trials or 1, tile, request.abreast or any(stage.hands_on for stage in stages))
