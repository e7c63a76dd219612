"""How "auto" begins in hundreds of dimensions, where one full covariance would take too long to learn."""

from jaxswarm.core.box import Box
from jaxswarm.engine.job import Stage
from jaxswarm.methods.cma.method import CMA
from jaxswarm.methods.groups.method import GroupedCMA
from jaxswarm.methods.lines import Lines

LARGE = 100  # A problem with more dimensions is large.

_PROBING = 200  # Evaluations per dimension from which probes pay. They take 3 to about 50.
_SWEEPS = 200  # Evaluations per dimension that are kept for line searches, if the budget has twice as many.


def large_stages(box: Box, max_evals: int, guesses: int) -> list[Stage]:
    """For a problem without constraints or noise. Each stage starts from the best point, and ends when it settles."""
    step = 0.05 if guesses else 0.2
    if max_evals < _PROBING * box.dim:
        return [Stage(_one_run(step))]
    if max_evals < 2 * _SWEEPS * box.dim:
        return [Stage(GroupedCMA(step_size=step))]
    sweeps = min(_SWEEPS * box.dim, max_evals // 4)
    return [Stage(GroupedCMA(step_size=step), reserve=sweeps), Stage(Lines(), cap=4 * sweeps), Stage(_one_run(1e-5))]


def _one_run(step: float) -> CMA:
    return CMA(doublings=0, step_size=step, restart_patience=0, covariance="limited")
