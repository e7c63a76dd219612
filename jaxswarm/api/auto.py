"""The default method: a chain of stages chosen from the shape of the problem."""

from jaxswarm.core.box import Box
from jaxswarm.engine.job import Stage
from jaxswarm.methods.aio.method import AIO
from jaxswarm.methods.de import DE


def auto_stages(
    box: Box, max_evals: int, guesses: int, constrained: bool, noisy: bool, differentiable: bool
) -> list[Stage]:
    return [Stage(DE() if constrained or box.discrete is not None else AIO())]
