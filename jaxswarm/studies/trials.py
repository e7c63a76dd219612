"""Run trials of one method on one problem, and turn them into rows."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

import jaxswarm
from jaxswarm.problems.problem import Problem
from jaxswarm.studies import outside
from jaxswarm.studies.curves import CURVE_TRIALS
from jaxswarm.studies.entries import Entries
from jaxswarm.studies.manifest import TARGETS, Manifest, ProblemRecord, Settings
from jaxswarm.studies.scoring import on_host
from jaxswarm.studies.store import Cell


@dataclass(frozen=True)
class Pairing:
    """One method on one problem, with all that its trials depend on."""

    cell: Cell
    label: str
    method: Any
    problem: Problem
    record: ProblemRecord
    settings: Settings

    @classmethod
    def of(cls, manifest: Manifest, cell: Cell, entries: Entries) -> "Pairing":
        label, record = manifest.methods[cell[0]].label, manifest.problems[cell[1]]
        return cls(cell, label, entries.methods[label], entries.problems[record.key], record, manifest.settings)

    @property
    def on_host(self) -> bool:
        return isinstance(self.method, outside.Outside) or on_host(self.problem)

    @property
    def origin(self) -> float:
        """What errors are measured from: the optimum, rounded as the objective's values are."""
        return float(np.asarray(self.record.optimum or 0, self.settings.dtype))

    def check(self) -> None:
        """Raise what `minimize` would raise about these settings, without running anything."""

    def run(self, trials: range, tile: int | None) -> tuple[pa.Table, dict[str, Any]]:
        """A row for each trial, and what holds for all of them."""
        start = time.perf_counter()
        result = self.solve(trials, tile)
        notes = {"seconds_per_trial": (time.perf_counter() - start) / len(trials), "tile": int(result.tile)}
        return self._rows(trials, result), notes | {"history_nfev": np.asarray(result.history_nfev).tolist()}

    def solve(self, trials: range, tile: int | None, **options: Any) -> Any:
        problem, settings = self.problem, self.settings
        common = {
            "max_evals": self.record.max_evals,
            "trials": trials,
            "seed": self.record.seed,
            "dtype": settings.dtype,
            "target": None if settings.target is None else self.origin + settings.target,
            "milestones": self.origin + np.r_[TARGETS, settings.threshold],
        }
        if isinstance(self.method, outside.Outside):
            return outside.minimize(self.method, problem, noisy=settings.noisy, **common)
        ours = {"args": problem.args, "constraints": problem.constraints, "tile": tile, "progress": False}
        return jaxswarm.minimize(
            problem.fun, problem.space, method=self.method, **common | ours | settings.options | options
        )

    def _rows(self, trials: range, result: Any) -> pa.Table:
        record, count = self.record, len(trials)
        fun, violation = np.asarray(result.fun, float), np.asarray(result.violation, float)
        reached = np.maximum(result.reached, 0).astype(np.int32) * (record.optimum is not None)
        names = {status.value: status.name.lower() for status in jaxswarm.Status}
        columns = {
            "method": pa.repeat(self.label, count),
            "function": pa.repeat(record.name, count),
            "dim": np.full(count, record.dim),
            "instance": np.full(count, record.instance),
            "trial": np.array(trials),
            "seed": np.full(count, record.seed),
            "fun": fun,
            "optimum": np.full(count, record.optimum, float),
            "error": np.where(np.isfinite(fun) & (violation == 0), fun - self.origin, np.inf),
            "violation": violation,
            "nfev": np.asarray(result.nfev, np.int64),
            "n_failed": np.asarray(result.n_failed, np.int64),
            "solved_at": reached[:, -1].astype(np.int64),
            "status": [names[status] for status in np.asarray(result.status).tolist()],
            "reached": _lists(reached[:, :-1]),
        }
        if trials.start < CURVE_TRIALS:
            columns["history"] = _lists(np.asarray(result.history, float) - self.origin)
        return pa.table(columns)


def _lists(rows: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
