"""The results of a comparison, and everything that can be made of them."""

import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.console import Console

from jaxswarm.engine.files import write_atomically
from jaxswarm.studies.presentation import coco, layouts, tables
from jaxswarm.studies.running.recognition import current_revisions, revision_change
from jaxswarm.studies.statistics import statistics
from jaxswarm.studies.storing.manifest import Environment
from jaxswarm.studies.storing.store import Store
from jaxswarm.studies.views import Views

if TYPE_CHECKING:
    from jaxswarm.api.result import Result

FilePath = str | os.PathLike[str]
ALPHA = 0.05


class Study(Views):
    """Every trial of a comparison. Get one from `compare` or `Study.load`.

    Attributes:
        frame: One row for each trial.
        manifest: The settings, methods, problems, tiles, versions and device.
        trials: How many trials each method has on each problem, once the study is complete.
        missing: How many of all those trials are not stored yet.
    """

    def __init__(self, store: Store, trials: int, entries: Any = None, scratch: Any = None) -> None:
        super().__init__(store.manifest, store.parts(trials))
        self.trials = trials
        self.missing = sum(trials - sum(len(part.trials) for part in parts) for parts in self._parts.values())
        self._store, self._entries = store, entries
        self._scratch = scratch  # A temporary folder, which lasts as long as this object does.
        self._tests: dict[tuple[Any, ...], pd.DataFrame] = {}

    @classmethod
    def load(cls, folder: FilePath) -> "Study":
        """Open the folder that `compare` was given as `out`. It may be unfinished, or still running."""
        store = Store(folder)
        asked = max((trials for trials, _ in store.runs()), default=0)
        stored = max((parts[-1].trials.stop for parts in store.parts(2**63).values() if parts), default=0)
        return cls(store, max(asked, stored))

    def save(self, folder: FilePath) -> Path:
        """Keep a study that was run without `out`. It can then be loaded, resumed and extended there."""
        return self._store.copy_to(folder).folder

    @property
    def tiles(self) -> list[int]:
        """The tiles that the trials ran with. Repeating a trial bit for bit needs the same one."""
        return sorted({part.notes()["tile"] for parts in self._parts.values() for part in parts})

    @property
    def environments(self) -> list[Environment]:
        """Each set of versions and device that has worked on the study."""
        found = [self.manifest.environment, *(environment for _, environment in self._store.runs())]
        return list({repr(environment): environment for environment in found}.values())

    def summary(self) -> pd.DataFrame:
        """Statistics of the error, with one row for each method on each problem. Instances are pooled."""
        return self._summary.copy()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        summary = statistics.summarise(self.frame)
        keys = zip(summary["method"], summary["function"], summary["dim"], strict=True)
        notes = [[(part.notes(), len(part.trials)) for part in self._parts_of(*key)] for key in keys]
        return summary.assign(
            seconds=[sum(note["seconds_per_trial"] * trials for note, trials in cell) for cell in notes],
            n_failed=self.frame.groupby(["method", *statistics.PROBLEM], sort=False)["n_failed"].sum().to_numpy(),
            raised=[next((note["raised"] for note, _ in cell if "raised" in note), "") for cell in notes],
        )

    @property
    def warnings(self) -> list[str]:
        """What a reader of the results must know: exceptions in an objective, and methods that were revised since."""
        found = []
        for (function, dim), rows in self._summary.query("raised != ''").groupby(statistics.PROBLEM, sort=False):
            failed = f"{rows['n_failed'].sum():,} points of {layouts.problem_title(function, dim)} failed."
            found.append(f"{failed} {rows['raised'].iloc[0]}")
        return found + [f"{change}." for change in self._revision_changes.values()]

    @property
    def _revision_changes(self) -> dict[str, str]:
        """By the label of each method that this release runs in another way."""
        changes = {record.label: revision_change(record, current_revisions(record)) for record in self.manifest.methods}
        return {label: change for label, change in changes.items() if change}

    def tests(self, baseline: str | None = None, *, alpha: float = ALPHA, floor: float | None = None) -> pd.DataFrame:
        """Mann-Whitney tests on each problem, with Holm's correction over all rows.

        Args:
            baseline: Test every other method against this one, in place of all pairs. Fewer tests have more power.
            alpha: The chance of any false win or loss in the table.
            floor: Errors no larger than this tie. The default is the study's.
        """
        if baseline is not None and baseline not in self.methods:
            raise ValueError(f"There is no method {baseline!r} in this study. Choose from {self.methods}.")
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}.")
        key = (self._tie_floor if floor is None else floor, alpha, baseline)
        if key not in self._tests:
            self._tests[key] = statistics.pairwise_tests(self.frame, *key, self.manifest.settings.dtype)
        return self._tests[key].copy()

    def wins(self, baseline: str | None = None) -> pd.DataFrame:
        """For each pair of methods, the number of problems that the first wins, ties and loses."""
        tests = self.tests(baseline)
        return tests[["method", "other"]].drop_duplicates().merge(statistics.tally(tests, ["method", "other"]))

    def ranks(self) -> pd.DataFrame:
        """Mean ranks over the problems, best first, with Friedman's p and each method's wins, ties and losses."""
        ranks = statistics.friedman_ranks(self.frame, self._tie_floor, self.manifest.settings.dtype)
        counts = statistics.tally(self.tests(), ["method"]).set_index("method").reindex(ranks["method"], fill_value=0)
        return ranks.join(counts.astype(int), on="method").reset_index(drop=True)

    def table(self, table: str = "summary") -> tables.Table:
        """The table "summary", "tests", "wins" or "ranks", rounded for reading."""
        _check_choice(table, ["summary", "tests", "wins", "ranks"])
        if table == "summary":
            return layouts.summary_table(self._summary, self.tests(), self._caption())
        return getattr(layouts, f"{table}_table")(getattr(self, table)())

    def to_markdown(self, path: FilePath | None = None, *, table: str = "summary") -> str:
        """Return a table as Markdown, and write it to `path` if one is given."""
        return _deliver(self.table(table).to_markdown(), path)

    def to_latex(self, path: FilePath | None = None, *, table: str = "summary") -> str:
        """Return a table as LaTeX for the booktabs package, and write it to `path` if one is given."""
        return _deliver(self.table(table).to_latex(), path)

    def to_csv(self, path: FilePath | None = None, *, table: str = "summary") -> str:
        """Return a table as CSV at full precision, and write it to `path` if one is given. "trials" is the frame."""
        _check_choice(table, ["summary", "tests", "wins", "ranks", "trials"])
        return _deliver(tables.to_csv(self.frame if table == "trials" else getattr(self, table)()), path)

    def to_coco(self, folder: FilePath) -> list[Path]:
        """Write the trials on BBOB functions as logs for cocopp. Returns one folder for each method."""
        return coco.write_logs(self.manifest, self._parts, Path(folder).expanduser())

    def report(self, path: FilePath) -> Path:
        """Write the tables, plots and settings as one HTML file. A folder, or a bare name, gets a report.html."""
        from jaxswarm.studies.presentation.report import render

        target = Path(path).expanduser()
        target = target / "report.html" if target.is_dir() or not target.suffix else target
        _deliver(render(self), target)
        return target

    def replay(self, row: Any, *, method: Any = None, problem: Any = None, **options: Any) -> "Result":
        """Run one trial again, alone, and return its full `Result`.

        Args:
            row: A row of `frame`, or its index.
            method: Needed only by a loaded study, for a method of your own.
            problem: Likewise for a problem of your own.
            options: For `minimize`, such as `diagnostics=True`.
        """
        from jaxswarm.studies.running.replay import replay

        row = self.frame.iloc[row] if isinstance(row, int | np.integer) else row
        return replay(self.manifest, self._parts, self._entries, row, method, problem, options)

    def _caption(self) -> str:
        budgets = sorted({problem.max_evals for problem in self.manifest.problems})
        budget = f"{budgets[0]:,}" + (f" to {budgets[-1]:,}" if len(budgets) > 1 else "")
        known = [problem.optimum is not None for problem in self.manifest.problems]
        what = "error" if all(known) else "error (or value, without a known optimum)" if any(known) else "value"
        each = " on each instance" if len(self.problems) < len(self.manifest.problems) else ""
        notes = [f"Unfinished: {self.missing:,} trials are missing."] if self.missing else []
        count = "up to " * bool(self.missing) + (f"{self.trials:,} trials" if self.trials > 1 else "1 trial")
        notes.append(f"Median {what} of {count}{each} after at most {budget} evaluations.")
        if any(known):
            threshold = self.manifest.settings.threshold
            notes.append(f"Solved: error at most {threshold:g}, with a 95% interval. ERT: evaluations per success.")
        if len(self.tests()):
            ties = f"; errors up to {self._tie_floor:g} tie" if any(known) else ""
            notes.append(f"W/T/L: wins, ties and losses in rank tests (Holm, 5%{ties}).")
        return " ".join([*notes, *self.warnings])

    def __reduce__(self) -> tuple[Any, ...]:
        """A temporary folder would not outlive this object, so its files travel with it."""
        if self._scratch is None:
            return Study, (self._store, self.trials)
        return _from_files, (self._store.files(), self.trials)

    def __rich__(self) -> Any:
        return self.table().to_rich()

    def _repr_html_(self) -> str | None:
        return self.table().to_html() if any(self._parts.values()) else None

    def __repr__(self) -> str:
        if not any(self._parts.values()):
            return f"<Study with none of its {self.missing:,} trials finished>"
        console = Console(width=120, color_system=None, force_jupyter=False)
        with console.capture() as captured:
            console.print(self)
        return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _from_files(files: dict[str, bytes], trials: int) -> Study:
    scratch = tempfile.TemporaryDirectory(prefix="jaxswarm-")
    for name, content in files.items():
        write_atomically(Path(scratch.name, name), content)
    return Study(Store(scratch.name), trials, scratch=scratch)


def _check_choice(table: str, choices: list[str]) -> None:
    if table not in choices:
        raise ValueError(f"There is no table {table!r}. Choose from {', '.join(choices)}.")


def _deliver(text: str, path: FilePath | None) -> str:
    if path is not None:
        write_atomically(Path(path).expanduser(), text.encode())
    return text
