from functools import partial

import matplotlib
import pytest

import jaxswarm as js

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def small():
    """`compare` with settings that all tests share, and so compile once."""
    methods = {"calm": js.PSO(particles=10), "wild": js.PSO(particles=10, inertia=(1.2, 1.2))}
    problems = [js.benchmarks.get("sphere", 2), js.benchmarks.get("rastrigin", 2)]
    return partial(js.compare, methods=methods, problems=problems, trials=20, max_evals=1000, seed=3)


@pytest.fixture(scope="session")
def study(small):
    return small()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
