"""One call that runs methods on problems at equal budgets, and stores every trial."""

import math
import numbers
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from jaxswarm.api.settings import budget_of, dtype_of
from jaxswarm.core.pytree import whole_number
from jaxswarm.engine.programs import unchanging_methods
from jaxswarm.problems.identity import Subject
from jaxswarm.problems.problem import Problem
from jaxswarm.studies.running import growth
from jaxswarm.studies.running.entries import Entries, gather
from jaxswarm.studies.running.records import method_record, problem_record, subject_of
from jaxswarm.studies.running.schedule import plan_tiles, run_missing
from jaxswarm.studies.storing.manifest import Environment, Manifest, ProblemKey, Settings
from jaxswarm.studies.storing.store import Store
from jaxswarm.studies.study import Study

DEFAULT_TRIALS = 30
MAX_ROWS = 50_000_000  # The frame of trials must fit in memory.


@unchanging_methods()
def compare(
    methods: Any,
    problems: Any,
    *,
    trials: int | None = None,
    max_evals: int | Callable[[int], int] | None = None,
    seed: int = 0,
    dtype: Any = None,
    out: str | os.PathLike[str] | None = None,
    redo: str | Iterable[str] = (),
    tile: int | None = None,
    progress: bool | None = None,
    share: tuple[int, int] | None = None,
    target: float | None = None,
    floor: float = 1e-8,
    noisy: bool = False,
    patience: int | None = None,
    polish: str | None = "auto",
    rng: str | None = None,
) -> Study:
    """Run every method on every problem `trials` times, and return the `Study`.

    Args:
        methods: A list of names, methods and `Outside` optimisers, or a dict of them by label, such as `grid` makes.
        problems: A list of `Problem`s and names of benchmark functions.
        trials: How many independent runs each method gets on each problem. The default is the most that any
            problem asks for, where one without `trials` of its own asks for 30.
        max_evals: The budget of a trial, or a function from the dimension to it. The default is each problem's
            own, or else 10,000 per dimension.
        seed: Trial i of a method on a problem depends on this and on i alone.
        dtype: float64 unless given.
        out: A folder for the study. It takes more trials, methods and problems, and only what it lacks is run. The
            result has all of the folder's methods and problems. One that has changed is refused.
        redo: Labels of methods and names of problems whose stored trials are to be replaced. The old ones stand
            until all of the new ones are stored.
        tile: As for `minimize`.
        progress: Whether to show a bar. The default shows one on a terminal.
        share: (index, count) runs only the index-th of `count` disjoint shares, from 0, so that several processes
            can fill one `out`. The study that is returned holds whatever all of them have stored so far.
        target: Stop a trial once its error is this small.
        floor: Errors no larger than this tie. Without a `target`, they also count as solved.
        noisy: Treat every problem as noisy, whatever its own `noisy` says.
        patience: As for `minimize`. Outside optimisers ignore this and the next two.
        polish: "auto", "lbfgs", "sqp" or None, as for `minimize`.
        rng: As for `minimize`.
    """
    entries = gather(methods, problems, bool(noisy))
    if trials is None:
        trials = max(int(problem.trials or DEFAULT_TRIALS) for problem in entries.problems.values())
    trials = whole_number("trials", trials, 1, MAX_ROWS // (len(entries.methods) * len(entries.problems)))
    portion, redone = _checked_share(share, out), growth.checked_redo(redo, entries)
    settings = Settings(
        seed=whole_number("seed", seed, 0, 2**63 - 1),
        dtype=dtype_of(dtype).name,
        tile=None if tile is None else whole_number("tile", tile),
        target=None if target is None else _checked_error("target", target),
        floor=_checked_error("floor", floor, low=0),
        options=_options(patience, polish, rng),
    )
    subjects = {key: subject_of(problem, settings.dtype) for key, problem in entries.problems.items()}
    manifest = _manifest(entries, subjects, settings, max_evals)
    # Before anything is written, or a mistake would claim the folder and the corrected call would be refused.
    manifest = replace(manifest, tiles=plan_tiles(manifest, entries, trials))
    scratch: Any = tempfile.TemporaryDirectory(prefix="jaxswarm-") if out is None else None
    before = Store.create(scratch.name if out is None else out, manifest)
    store = growth.admit(before, growth.Call(manifest, entries, subjects, trials, redone))
    try:
        store.record_run(trials, manifest.environment)
        run_missing(store, entries, trials, portion, progress)
    except BaseException as error:
        alone = portion[1] == 1  # Other processes may be about to write.
        if alone and store.release_if_empty():
            raise
        if alone:
            growth.withdraw(store, before.whole)
        if out is None:
            error.study = _study(store, trials, entries, scratch)  # type: ignore[attr-defined]
            error.add_note("The finished trials are in this exception's .study.")
        else:
            error.add_note(f"The finished trials are kept in {out}. The same call resumes the study.")
        raise
    growth.settle(store, trials)
    return _study(store, trials, entries, scratch)


def _study(asked: Store, trials: int, entries: Entries, scratch: Any) -> Study:
    """All that the folder holds, with as many trials of this call's cells as it asked for."""
    store, own = growth.surrounding(asked), set(map(asked.place_of, asked.manifest.cells()))
    wanted = {cell: trials if store.place_of(cell) in own else count for cell, count in store.wanted().items()}
    return Study(store, wanted, entries, scratch)


def _manifest(entries: Entries, subjects: dict[ProblemKey, Subject], settings: Settings, max_evals: Any) -> Manifest:
    problems = [
        problem_record(problem, subjects[key], _budget(max_evals, problem), _seed_of(settings.seed, key[2]))
        for key, problem in entries.problems.items()
    ]
    methods = [method_record(label, method) for label, method in entries.methods.items()]
    return Manifest(settings, methods, problems, Environment.current())


def _budget(max_evals: Any, problem: Problem) -> int:
    given = max_evals(problem.dim) if callable(max_evals) else max_evals
    return budget_of(problem.max_evals if given is None else given, problem.dim)


def _seed_of(seed: int, instance: int) -> int:
    """Instances are pooled as independent trials, so each further one has a seed of its own."""
    return seed if instance <= 1 else zlib.crc32(f"{seed},{instance}".encode())


def _options(patience: int | None, polish: str | None, rng: str | None) -> dict[str, Any]:
    """What is passed on to `minimize`, leaving out its defaults."""
    if polish not in ("auto", "lbfgs", "sqp", None):
        raise ValueError(
            f"A study records its settings, so polish must be 'auto', 'lbfgs', 'sqp' or None, got {polish!r}."
        )
    patience = None if patience is None else whole_number("patience", patience)
    given = {
        "patience": (patience, None),
        "polish": (polish, "auto"),
        "rng": (rng, None),
    }
    return {name: value for name, (value, default) in given.items() if value != default}


def _checked_share(share: Any, out: Any) -> tuple[int, int]:
    if share is None:
        return 0, 1
    if not isinstance(share, tuple | list) or len(share) != 2:
        raise TypeError(f"share must be a pair (index, count), such as (0, 4), got {share!r}.")
    count = whole_number("The count of share", share[1])
    if out is None and count > 1:
        raise ValueError("share needs out=, the folder that all of the processes write to.")
    return whole_number("The index of share", share[0], 0, count - 1), count


def _checked_error(name: str, value: Any, low: float = -math.inf) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or float(value) < low:
        raise ValueError(f"{name} must be a finite number{'' if low else ' of at least 0'}, got {value!r}.")
    return float(value)
