"""Describe methods and problems well enough to notice, in another process, that one of them has changed."""

import hashlib
import json
import math
from typing import Any

import jax
import numpy as np

import jaxswarm
from jaxswarm.api.plan import resolve_method
from jaxswarm.core.protocol import describe
from jaxswarm.engine.programs import precision
from jaxswarm.problems.benchmarks import is_benchmark
from jaxswarm.problems.fingerprint import digest
from jaxswarm.problems.identity import code_digest
from jaxswarm.problems.problem import Problem
from jaxswarm.problems.space import Space
from jaxswarm.studies.manifest import MethodRecord, ProblemRecord, Settings
from jaxswarm.studies.outside import Outside
from jaxswarm.studies.scoring import on_host, scorer

_PROBES = 32
_HOST_PROBES = 4  # A simulator may take minutes a point.


def method_record(label: str, method: Any) -> MethodRecord:
    if isinstance(method, Outside):
        settings = {"class": "Outside", "name": method.name} | {k: describe(v) for k, v in method.settings.items()}
        return MethodRecord(label, method.name, settings, code_digest(method.run))
    resolved, name = resolve_method(method), method if isinstance(method, str) else None
    if isinstance(resolved, str):  # "auto" stands for whatever is strongest in this release.
        return MethodRecord(label, name, {"class": resolved, "release": jaxswarm.__version__}, None)
    return MethodRecord(label, name, describe(resolved), code_digest(resolved, with_data=True))


def problem_record(problem: Problem, max_evals: int, seed: int, settings: Settings) -> ProblemRecord:
    space = Space(problem.space, np.float64 if is_benchmark(problem.fun) else settings.dtype)
    points = np.random.RandomState(0).uniform(space.box.low, space.box.high, (_PROBES, space.dim))
    with precision(space.dtype):
        probes = _probe(problem, space, points.astype(space.dtype), settings.noisy)
    return ProblemRecord(
        name=problem.name,
        dim=problem.dim,
        instance=int(problem.instance),
        optimum=None if problem.optimum is None else float(problem.optimum),
        max_evals=max_evals,
        seed=seed,
        space=_digest([[slot.name for slot in space.slots], *map(_plain, space.limits), _plain(space.box.discrete)]),
        args=_digest([_plain(leaf) for leaf in jax.tree.leaves(problem.args)]),
        probes=[value if math.isfinite(value) else None for value in probes],
        code=None if probes else code_digest(problem.fun),
    )


def _probe(problem: Problem, space: Space, points: np.ndarray, noisy: bool) -> list[float]:
    """Values, then any violations, at fixed points. There are none for a function whose noise we cannot repeat."""
    score, keys = scorer(problem, space, noisy), np.zeros((len(points), 2), np.uint32)
    if on_host(problem):
        points, keys = points[:_HOST_PROBES], keys[:_HOST_PROBES]
        if noisy:
            return []
    values, violations = score(points, keys)
    if on_host(problem) and not np.array_equal(values, score(points, keys)[0]):
        return []
    return [*values.tolist(), *(violations.tolist() if violations.any() else [])]


def _plain(leaf: Any) -> Any:
    """Arrays by their bytes. Other objects go by their type, since a repr may hold an address."""
    if isinstance(leaf, np.ndarray | np.generic | jax.Array) and leaf.dtype != object:
        return digest(leaf)
    return leaf if isinstance(leaf, int | float | str) else type(leaf).__name__


def _digest(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:16]
