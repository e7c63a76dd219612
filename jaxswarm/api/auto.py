"""The default method: a portfolio whose stages depend only on the `Task`.

No stage knows which kind of landscape it is on. Each family of methods has a turn, which lasts while it finds better
points, and the family that found the best point gets what is left. Like stages share one compiled program.
"""

import enum
from dataclasses import replace

from jaxswarm.api.large import LARGE, large_stages
from jaxswarm.api.task import Task
from jaxswarm.engine.job import Stage
from jaxswarm.gradients.hopping import Hopping
from jaxswarm.gradients.sqp import SQP
from jaxswarm.methods.cma.method import CMA, default_population
from jaxswarm.methods.de import DE
from jaxswarm.methods.lines import Lines
from jaxswarm.methods.noise.averaging import AveragingCMA
from jaxswarm.methods.reorder import Reorder
from jaxswarm.methods.scatter import Scatter
from jaxswarm.methods.shade.lshade import LSHADE
from jaxswarm.methods.shade.lsrtde import LSRTDE

REVISION = 2  # As for a method.

_GENERATIONS = 300  # A population is used only if the budget holds this many of its generations.
_EVOLVING = 2000  # Evaluations per dimension from which a shrinking population has time to converge.
_FEWEST_GENERATIONS = 15
_ENDLESS = 1e30
_JUMPS = 24  # Descents of SQP in a row that may gain nothing.


class Family(enum.IntEnum):
    """Stages that suit one kind of landscape."""

    NONE = 0
    DESCENTS = 1  # Smooth, with many basins.
    FIRST_RUN = 2  # One valley.
    SMALL_RUNS = 3  # Basins with no overall pattern.
    LARGE_RUNS = 4  # A funnel covered in bumps.
    EVOLUTION = 5  # Variables that interact in parts.


def auto_stages(task: Task) -> list[Stage]:
    box, budget, usual = task.box, task.max_evals, default_population(task.box.dim)
    # The history's counts begin with this first batch, so it must not depend on the workers.
    stages = [Stage(Scatter(usual * (8 if task.noisy and budget >= _GENERATIONS * usual else 2)))]
    if task.noisy:
        return stages + _under_noise(task)
    if task.orders:
        return stages + _with_orders(task)
    if task.constrained or box.discrete is not None:
        return stages + _in_narrow_regions(task)
    if task.gradients:
        descents = Hopping(patience=min(600 * box.dim, budget // 4) if budget < _EVOLVING * box.dim else 400 * box.dim)
        stages += [Stage(descents, cap=budget // 3, family=Family.DESCENTS)]
    if box.dim > LARGE:
        return stages + large_stages(box, budget, task.guesses)
    return stages + _first_run(task) + _contest(task)


def with_local_steps(stages: list[Stage], sqp: SQP, task: Task) -> list[Stage]:
    """Put SQP after the glance at the box, after the first run and after differential evolution.

    Each of its steps solves a quadratic programme, so their number is capped too.
    """
    glance, first, evolution, *rest = stages
    cap = min((1000 + 20 * task.box.dim) * sqp.batch, task.max_evals // 3)
    polishing, jumping = Stage(sqp, cap=cap), Stage(replace(sqp, jumps=_JUMPS), cap=cap)
    return [glance, jumping, first, polishing, evolution, jumping, *rest]


def _first_run(task: Task) -> list[Stage]:
    """One run of CMA-ES. Then, if the budget has room, line searches along the axes and a run to finish them."""
    small, step, dim, budget = _small(task), _first_step(task), task.box.dim, task.max_evals
    first = replace(_runs(small, 0, step, step, warm=True), family=Family.FIRST_RUN)
    if task.constrained:
        return [replace(first, cap=budget // 4)]
    if task.gradients:  # Descents have dealt with any smooth valley, and have tried single variables.
        first = replace(first, cap=budget // 8)
    if budget < (_EVOLVING if task.gradients else 400) * dim:
        return [first]
    sweeps = min(200 * dim, budget // 4)
    finish = _finish(task, 1e-5)
    if budget >= _EVOLVING * dim:  # A run that outlasts the learning of a covariance is crawling along a ridge.
        first, finish = (
            replace(first, cap=min(first.cap, max(budget // 10, 80 * dim**2))),
            replace(finish, cap=400 * dim),
        )
    return [replace(first, reserve=sweeps), Stage(Lines(_for_workers(8, task)), cap=4 * sweeps), finish]


def _contest(task: Task) -> list[Stage]:
    """A turn for each family, then the rest for the leader, and what that leaves for small runs."""
    dim, budget, small = task.box.dim, task.max_evals, _small(task)
    large, last = 5 * small if budget >= _GENERATIONS * 5 * small else small, budget // 50
    small_runs = replace(_runs(small, budget // 60, 0.005, 0.1, abandon=0.1), family=Family.SMALL_RUNS)
    large_runs = replace(_runs(large, 0, 0.04, 0.15), family=Family.LARGE_RUNS)
    descents = [Stage(Hopping(), reserve=last, family=Family.DESCENTS, if_leading=True)] * task.gradients
    turns = [replace(large_runs, cap=max(budget // 10, 1200 * dim)), replace(small_runs, cap=budget // 16)]
    closing = _runs(small, _ENDLESS, 0.005, 0.2, 0.5, abandon=0.1)
    if budget < _EVOLVING * dim:
        return [*descents, *turns, closing]
    # In many dimensions two short runs would both end before they had converged.
    share = min(max(500 * dim**2, budget // 2), 4 * budget // 5) if budget >= 4 * _EVOLVING * dim else budget // 5
    batch = _for_workers(32, task)
    first = Stage(
        LSRTDE(_members(min(share, budget / 2) / 250, dim), batch_size=batch),
        share,
        last,
        afresh=True,
        family=Family.EVOLUTION,
    )
    # A second kind, which changes fewer variables at a time, is worth its compilation only in a long search.
    second = LSHADE(_members(share / 700, dim), batch_size=batch) if budget >= 7 * _EVOLVING * dim else first.method
    more = [
        replace(_finish(task, 1e-3), family=Family.FIRST_RUN),
        replace(small_runs, method=replace(small_runs.method, restart_patience=_ENDLESS)),  # type: ignore[type-var]
        replace(large_runs, method=_runs(large, _ENDLESS, 0.01, 0.15, revisit=0.6).method),
    ]
    leaders = [*descents, *(replace(stage, reserve=last, if_leading=True) for stage in more)]
    return [*turns, first, *leaders, replace(first, method=second, cap=budget), _finish(task, 1e-3), closing]


def _in_narrow_regions(task: Task) -> list[Stage]:
    """Classic differential evolution suits constraints and whole numbers."""
    budget = task.max_evals
    members = _for_workers(50 if budget >= 10_000 else 20 if budget >= 1000 else 8, task)
    evolution = Stage(DE(particles=members), cap=budget // (2 if task.constrained else 4))
    return [
        *_first_run(task),
        evolution,
        _finish(task, 1e-3),
        *_contest(replace(task, gradients=False, max_evals=budget // 2)),
    ]


def _with_orders(task: Task) -> list[Stage]:
    """Anneal the permutations, in turn with a search of all variables if there are others."""
    annealing, budget = Reorder(task.orders, _for_workers(8, task)), task.max_evals
    if sum(length for _, length in task.orders) == task.box.dim:
        return [Stage(annealing, cap=budget // 4), Stage(annealing, cap=budget // 4), Stage(annealing)]
    first, *rest = _in_narrow_regions(replace(task, max_evals=budget // 2))[: 2 if task.constrained else 1]
    turn = [Stage(annealing, cap=budget // 8), replace(_finish(task, 0.02), cap=budget // 12)]
    return [
        replace(first, cap=budget // 8, reserve=0),
        *rest,
        *turn * 3,
        _runs(_small(task), _ENDLESS, 0.001, 0.1, 0.8, True),
    ]


def _under_noise(task: Task) -> list[Stage]:
    """Restarts find a basin, where the budget has room for them. Then ever slower learning finds its floor."""
    small, dim, budget = _small(task), task.box.dim, task.max_evals
    particles = 2 * small if budget >= 300 * dim else small
    if budget < 1000 * dim:
        step = min(_first_step(task), 2 / dim**0.5)  # Long steps in many dimensions would lose the start.
        return [Stage(AveragingCMA(particles, step), shares_key=True)]
    restarts = replace(_runs(4 * small, _ENDLESS, 0.1, 0.2, 0.5, True, 0), cap=int(0.3 * budget))
    return [restarts, Stage(AveragingCMA(particles, 0.03), shares_key=True)]


def _finish(task: Task, step: float) -> Stage:
    return _runs(_small(task), 0, step, step, warm=True)


def _runs(
    particles: int,
    patience: float,
    shortest: float,
    longest: float,
    revisit: float = 0,
    warm: bool = False,
    abandon: float = 0.03,
) -> Stage:
    return Stage(CMA(particles, 0, (shortest, longest), patience, float(warm), revisit, abandon))


def _first_step(task: Task) -> float:
    """A guess inside a box is worth staying near. With open ends the box is itself laid around the guess."""
    return 0.05 if task.guesses and task.box.home is None else 0.2


def _small(task: Task) -> int:
    return _for_workers(default_population(task.box.dim), task)


def _members(wanted: float, dim: int) -> int:
    """The nearest of a few sizes, so that like budgets share a program."""
    return max(min((each * dim for each in (3, 6, 12, 20, 40)), key=lambda size: abs(size - wanted)), 16)


def _for_workers(particles: int, task: Task) -> int:
    """A multiple of the workers, with three points for each so that uneven calls even out, if the budget has room."""
    each = max(-(-particles // task.workers), min(3, task.max_evals // (_FEWEST_GENERATIONS * task.workers)))
    return particles if task.workers == 1 else min(each * task.workers, max(particles, task.max_evals // 4))
