"""Swarm optimisation on JAX, thousands of independent trials at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package, and `jaxswarm --help`, do not wait for JAX.
_HOMES = {
    "api.finish": ["NoGradientError"],
    "api.minimize": ["minimize"],
    "api.optimizer": ["Optimizer"],
    "api.result": ["Interrupted", "Result"],
    "api.scipy": ["scipy_method"],
    "applications.fitting.display": ["FitWarning"],
    "applications.fitting.fit": ["fit", "fit_many"],
    "applications.fitting.result": ["Fit", "Fits"],
    "core.box": ["Box"],
    "core.protocol": ["Method", "step"],
    "core.pytree": ["coefficient", "pytree", "size"],
    "core.scores": ["Scores"],
    "engine.checkpoint": ["CheckpointError"],
    "engine.ledger": ["Status"],
    "gradients.hybrid": ["Hybrid"],
    "methods.aio.method": ["AIO"],
    "methods.annealed.method": ["AnnealedPSO"],
    "methods.cma.method": ["CMA"],
    "methods.de": ["DE"],
    "methods.pso": ["PSO"],
    "problems.constraints": ["Constraint"],
    "problems.external": ["external"],
    "problems.problem": ["Problem"],
    "problems.variables": ["Choice", "Int", "Real"],
    "studies.compare": ["compare"],
    "studies.entries": ["grid"],
    "studies.outside": ["Outside"],
    "studies.run_plots": ["animate", "plot_diagnostics"],
    "studies.study": ["Study"],
}
_MODULES = {"benchmarks": "problems.benchmarks"}
_NAMES = {name: home for home, names in _HOMES.items() for name in names}

__all__ = sorted([*_NAMES, *_MODULES])

if TYPE_CHECKING:
    from jaxswarm.api.minimize import minimize as minimize


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jaxswarm.{_MODULES[name]}")
    if name in _NAMES:
        return getattr(import_module(f"jaxswarm.{_NAMES[name]}"), name)
    raise AttributeError(f"module 'jaxswarm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
