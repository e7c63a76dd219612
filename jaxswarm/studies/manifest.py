"""The record of what a study is, and the check that a later call asks for the same thing."""

import json
import platform
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np

import jaxswarm
from jaxswarm.problems.identity import code_changed

FORMAT = "jaxswarm-study"
FORMAT_VERSION = 1
# COCO's 51 targets for the error, from 1e2 down to 1e-8.
TARGETS = 10.0 ** (np.arange(10, -41, -1) / 5)
# Wide enough for another chip's rounding, which the rugged BBOB functions magnify a millionfold.
_PROBE_TOLERANCE = {"float64": 1e-8, "float32": 1e-5}

ProblemKey = tuple[str, int, int]  # Name, dim and instance.


@dataclass(frozen=True)
class Settings:
    seed: int
    dtype: str
    tile: int | None  # As it was asked for. Each part records the tile that it ran with.
    target: float | None
    floor: float
    options: dict[str, Any]  # For `minimize`.

    @property
    def threshold(self) -> float:
        """The error at or under which a trial has solved its problem."""
        return self.floor if self.target is None else self.target

    @property
    def noisy(self) -> bool:
        return self.options.get("noisy", False)


@dataclass(frozen=True)
class MethodRecord:
    label: str
    name: str | None  # If the method was given by name.
    settings: dict[str, Any]
    code: str | None  # A digest of the code, for methods that are not the library's.


@dataclass(frozen=True)
class ProblemRecord:
    name: str
    dim: int
    instance: int
    optimum: float | None
    max_evals: int
    seed: int
    space: str  # A digest, as is `args`.
    args: str
    probes: list[float | None]  # Values at fixed points, with None for a failure.
    code: str | None  # A digest of the code, where noise rules out probes.

    @property
    def key(self) -> ProblemKey:
        return self.name, self.dim, self.instance


@dataclass(frozen=True)
class Environment:
    versions: dict[str, str]
    device: str

    @classmethod
    def current(cls) -> "Environment":
        import jax

        libraries = {name: version(name) for name in ("jax", "jaxlib", "numpy")}
        versions = {"jaxswarm": jaxswarm.__version__, **libraries, "python": platform.python_version()}
        return cls(versions, f"{jax.local_devices()[0].device_kind} ({platform.machine()})")


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    methods: list[MethodRecord]
    problems: list[ProblemRecord]
    environment: Environment
    tiles: list[list[int]] = field(default_factory=list)  # For each method on each problem, in the first run.

    @classmethod
    def from_dict(cls, found: dict[str, Any]) -> "Manifest":
        methods = [MethodRecord(**record) for record in found["methods"]]
        problems = [ProblemRecord(**record) for record in found["problems"]]
        return cls(
            Settings(**found["settings"]), methods, problems, Environment(**found["environment"]), found["tiles"]
        )

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, "version": FORMAT_VERSION, **asdict(self)}, indent=2)

    def programs(self) -> list[list[tuple[int, int]]]:
        """The cells in groups that share a compile: one method on the instances of one function."""
        groups = defaultdict(list)
        for method, problem in self.cells():
            groups[method, self.problems[problem].key[:2]].append((method, problem))
        return list(groups.values())

    def cells(self) -> list[tuple[int, int]]:
        """Every (method, problem) pair of indices, problem by problem."""
        return [(m, p) for p in range(len(self.problems)) for m in range(len(self.methods))]


def differences(stored: Manifest, asked: Manifest) -> Iterator[str]:
    """Each reason why trials of the two could not be pooled. The order of methods and problems is not one."""
    yield from _changes("", asdict(stored.settings), asdict(asked.settings))
    methods = [{record.label: record for record in manifest.methods} for manifest in (stored, asked)]
    problems = [{record.key: record for record in manifest.problems} for manifest in (stored, asked)]
    if methods[0].keys() != methods[1].keys():
        yield f"the methods are {list(methods[0])} there and {list(methods[1])} here"
    if problems[0].keys() != problems[1].keys():
        yield f"the problems (name, dim, instance) are {list(problems[0])} there and {list(problems[1])} here"
    for label in filter(methods[1].__contains__, methods[0]):
        yield from method_differences(methods[0][label], methods[1][label])
    for key in filter(problems[1].__contains__, problems[0]):
        yield from problem_differences(problems[0][key], problems[1][key], stored.settings.dtype)


def method_differences(stored: MethodRecord, asked: MethodRecord) -> Iterator[str]:
    yield from _changes(f"{stored.label}'s ", stored.settings, asked.settings)
    if code_changed(stored.code, asked.code):
        yield f"the code of {stored.label} has changed"


def problem_differences(stored: ProblemRecord, asked: ProblemRecord, dtype: str) -> Iterator[str]:
    plain = ({"optimum": record.optimum, "max_evals": record.max_evals} for record in (stored, asked))
    yield from _changes(f"{stored.name}'s ", *plain)
    before, now = (np.array(record.probes, float) for record in (stored, asked))
    if stored.space != asked.space:
        yield f"{stored.name} has another space"
    elif stored.args != asked.args:
        yield f"{stored.name} has other args"
    elif code_changed(stored.code, asked.code):
        yield f"the code of {stored.name} has changed"
    elif len(before) != len(now) or not np.allclose(before, now, rtol=_PROBE_TOLERANCE[dtype], atol=0, equal_nan=True):
        yield f"{stored.name} gives other values at the same points, so its function or constraints have changed"


def _changes(owner: str, stored: dict[str, Any], asked: dict[str, Any]) -> Iterator[str]:
    for name in {**stored, **asked}:
        if stored.get(name) != asked.get(name):
            yield f"{owner}{name} is {stored.get(name)!r} there and {asked.get(name)!r} here"
