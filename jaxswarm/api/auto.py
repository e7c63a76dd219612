"""The default method: a chain of stages that depends only on the space, the budget and the kind of problem.

No stage knows which kind of landscape it is on. Each goes on for as long as it finds better points, so the budget
flows to whichever suits. Stages with the same population size share one compiled program.
"""

from dataclasses import replace

from jaxswarm.api.large import LARGE, large_stages
from jaxswarm.core.box import Box
from jaxswarm.engine.job import Stage
from jaxswarm.gradients.sqp import SQP
from jaxswarm.methods.cma.method import CMA, default_population
from jaxswarm.methods.de import DE
from jaxswarm.methods.lines import Lines
from jaxswarm.methods.noise.averaging import AveragingCMA

REVISION = 2  # As for a method.

_ROUND = 5000  # Evaluations per dimension for the first round of restarts. Each later round is three times longer.
_MEDIUM, _LARGE, _HUGE = 4, 10, 32  # Populations, as multiples of CMA-ES's usual one.
_GENERATIONS = 300  # A population is used only if the budget holds this many of its generations.
_FEWEST_GENERATIONS = 15
_ENDLESS = 1e30
_JUMPS = 24  # Descents of SQP in a row that may gain nothing.


def auto_stages(box: Box, max_evals: int, guesses: int, constrained: bool, noisy: bool, workers: int) -> list[Stage]:
    small = _for_workers(default_population(box.dim), workers, max_evals)
    if noisy:
        return _under_noise(small, box.dim, max_evals, 0.05 if guesses and box.home is None else 0.2)
    if box.dim > LARGE and not constrained and box.discrete is None:
        return large_stages(box, max_evals, guesses)
    sweeps = 0 if constrained or max_evals < 400 * box.dim else min(200 * box.dim, max_evals // 4)
    step = 0.05 if guesses else 0.2
    first = _runs(small, 0, step, step, warm=True).method
    stages = [Stage(first, cap=max_evals // 4 if constrained else max_evals, reserve=sweeps)]
    if sweeps:
        stages += [Stage(Lines(), cap=4 * sweeps), _runs(small, 0, 1e-5, 1e-5, warm=True)]
    if constrained or box.discrete is not None:
        members = 50 if max_evals >= 10_000 else 20 if max_evals >= 1000 else 8
        stages += [Stage(DE(particles=members), cap=max_evals // (2 if constrained else 4))]
        stages += [_runs(small, 0, 1e-3, 1e-3, warm=True)]
    return stages + _restarts(small, box.dim, max_evals)


def with_local_steps(stages: list[Stage], sqp: SQP, dim: int, max_evals: int) -> list[Stage]:
    """Put SQP after a glance at the box, after the first run and after differential evolution.

    Each of its steps solves a quadratic programme, so their number is capped too. It is never the first stage, whose
    program no other can share.
    """
    first, evolution, *rest = stages
    cap = min((1000 + 20 * dim) * sqp.batch, max_evals // 3)
    polishing, jumping = Stage(sqp, cap=cap), Stage(replace(sqp, jumps=_JUMPS), cap=cap)
    return [replace(first, cap=2 * first.method.batch), jumping, first, polishing, evolution, jumping, *rest]


def _for_workers(particles: int, workers: int, max_evals: int) -> int:
    """A multiple of the workers, with three points for each so that uneven calls even out, if the budget has room."""
    each = max(-(-particles // workers), min(3, max_evals // (_FEWEST_GENERATIONS * workers)))
    return particles if workers == 1 else min(each * workers, max(particles, max_evals // 4))


def _under_noise(small: int, dim: int, max_evals: int, step: float) -> list[Stage]:
    """Restarts find a basin, where the budget has room for them. Then ever slower learning finds its floor."""
    step = min(step, 1.3 / dim**0.5)  # Long steps in many dimensions would lose the start.
    particles = 2 * small if max_evals >= 100 * small else small
    if max_evals < 1000 * dim:
        return [Stage(AveragingCMA(particles, step), shares_key=True)]
    restarts = replace(_runs(_MEDIUM * small, _ENDLESS, 0.1, 0.2, 0.5, True, 0), cap=int(0.3 * max_evals))
    return [restarts, Stage(AveragingCMA(particles, 0.03), shares_key=True)]


def _restarts(small: int, dim: int, max_evals: int) -> list[Stage]:
    """Many small runs suit weak structure, large ones a bumpy funnel, and narrow ones the best point's surroundings."""
    medium = small * (_MEDIUM if _affords(max_evals, small * _MEDIUM) else 1)
    stages, length, planned = [_runs(medium, 0, 0.04, 0.15)], min(_ROUND * dim, max_evals), 0
    while planned < max_evals:
        large = small * (_HUGE if planned > 2 * _ROUND * dim else _LARGE)
        if _affords(max_evals, large):
            stages += [_runs(large, 0.2 * length if planned else 0, 0.05, 0.15, 0.5, warm=True)]
        stages += [_runs(small, 0.17 * length, 0.005, 0.1, abandon=0.1)]
        stages += [_runs(medium, 0.15 * length, 0.005, 0.1, 0.6, warm=True)]
        planned, length = planned + length // 2, length * 3
    return [*stages, _runs(small, _ENDLESS, 0.005, 0.2, 0.2, abandon=0.1)]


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


def _affords(max_evals: int, particles: int) -> bool:
    return max_evals >= _GENERATIONS * particles
