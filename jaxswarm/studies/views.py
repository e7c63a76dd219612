"""The half of `Study` that reads its parts: the frame of trials, curves, and the plots of both."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from jaxswarm.studies.presentation.layouts import problem_title
from jaxswarm.studies.statistics import curves
from jaxswarm.studies.statistics.statistics import quantiles
from jaxswarm.studies.storing.manifest import Manifest
from jaxswarm.studies.storing.store import Cell, Part

COLUMNS = [
    *("method", "function", "dim", "instance", "trial", "seed"),
    *("fun", "optimum", "error", "violation", "nfev", "n_failed", "solved_at", "status"),
]


class Views:
    """Every plot takes `function` and `dim` to choose problems, and `ax`: one Axes, or one for each problem.

    It returns the Axes that it drew on, or an array of them for several problems.
    """

    def __init__(self, manifest: Manifest, parts: dict[Cell, list[Part]]) -> None:
        self.manifest, self._parts = manifest, parts

    @property
    def methods(self) -> list[str]:
        """The labels of the methods."""
        return [method.label for method in self.manifest.methods]

    @property
    def problems(self) -> list[tuple[str, int]]:
        """Each (function, dim)."""
        return list(dict.fromkeys((problem.name, problem.dim) for problem in self.manifest.problems))

    @cached_property
    def frame(self) -> pd.DataFrame:
        pieces = [part.read(COLUMNS) for parts in self._parts.values() for part in parts]
        if not pieces:
            raise ValueError("This study has no finished trials yet. Run the same command again to resume it.")
        return pa.concat_tables(pieces).to_pandas()

    def convergence(
        self, function: str | None = None, dim: int | None = None, *, band: tuple[float, float] = (0.25, 0.75)
    ) -> pd.DataFrame:
        """The median of the best error so far, and the quantiles `band`, at a sample of evaluation counts."""
        pieces = [
            curve.assign(method=method, function=name, dim=size)
            for name, size in self._choose(function, dim)
            for method, curve in self._curves(name, size, band).items()
        ]
        return pd.concat(pieces, ignore_index=True)[["method", "function", "dim", "nfev", "low", "median", "high"]]

    def plot_convergence(
        self,
        function: str | None = None,
        dim: int | None = None,
        *,
        ax: Any = None,
        band: tuple[float, float] = (0.25, 0.75),
        floor: float | None = None,
    ) -> Any:
        """The median error against evaluations, in a band between two quantiles, drawn down to `floor`."""
        from jaxswarm.studies.presentation import plots, style

        chosen, span = self._choose(function, dim), f"{100 * band[0]:g}–{100 * band[1]:g}%"
        axes = style.panels(len(chosen), ax, margin=style.legend_width(self.methods))
        for panel, key in zip(axes, chosen, strict=True):
            plots.convergence(panel, self._curves(*key, band), problem_title(*key), self._floor(*key, floor), span)
        style.legend(axes, self.methods)
        return style.one_or_all(axes)

    def plot_distribution(
        self, function: str | None = None, dim: int | None = None, *, ax: Any = None, floor: float | None = None
    ) -> Any:
        """The final errors of each method: their range, quartiles and median, and the first 200 as dots."""
        from jaxswarm.studies.presentation import plots, style

        chosen = self._choose(function, dim)
        axes = style.panels(len(chosen), ax, size=style.distribution_size(self.methods))
        for panel, key in zip(axes, chosen, strict=True):
            plots.distribution(panel, self._errors(*key), problem_title(*key), self._floor(*key, floor))
        return style.one_or_all(axes)

    def plot_ecdf(self, function: str | None = None, dim: int | None = None, *, ax: Any = None) -> Any:
        """The share of COCO's 51 targets that is reached against evaluations, pooled over the chosen problems."""
        from jaxswarm.studies.presentation import plots, style

        chosen = [key for key in self._choose(function, dim) if self._floor(*key) is not None]
        if not chosen:
            raise ValueError("Targets are measured from the optimum, and none is known. Give each Problem its optimum.")
        longest = max(p.max_evals / p.dim for p in self.manifest.problems if (p.name, p.dim) in chosen)
        shares = {
            method: curves.runtime_ecdf([(p, key[1]) for key in chosen for p in self._parts_of(method, *key)], longest)
            for method in self.methods
        }
        title = problem_title(*chosen[0]) if len(chosen) == 1 else f"{len(chosen)} problems"
        axes = style.panels(1, ax, margin=style.legend_width(self.methods))
        style.legend(axes, self.methods)
        return plots.runtime_ecdf(axes[0], shares, title)

    def plot_sweep(
        self, x: str, y: str | None = None, function: str | None = None, dim: int | None = None, *, ax: Any = None
    ) -> Any:
        """A heat map of the median error over one or two settings of the methods, as made by `grid`."""
        from jaxswarm.studies.presentation import plots, style

        places, chosen = self._sweep_places([x] if y is None else [x, y]), self._choose(function, dim)
        axes = style.panels(len(chosen), ax)
        for panel, key in zip(axes, chosen, strict=True):
            medians = pd.Series({m: quantiles(e, 0.5).item() for m, e in self._errors(*key).items() if len(e)})
            cells = places.assign(**{"": "", "median error": medians}).set_index([y or "", x])["median error"]
            plots.sweep(panel, cells.unstack(), problem_title(*key), self._floor(*key))
        return style.one_or_all(axes)

    def _sweep_places(self, names: list[str]) -> pd.DataFrame:
        settings = pd.DataFrame([method.settings for method in self.manifest.methods], index=self.methods)
        if unknown := [name for name in names if name not in settings]:
            raise ValueError(f"No method has a setting {unknown[0]!r}. Choose from {', '.join(settings.columns)}.")
        places = settings[names].dropna(how="all").astype(object).fillna("None").infer_objects()
        # Numbers sort as numbers. A setting that takes other values too is shown as text.
        places = places.apply(lambda values: values if is_numeric_dtype(values) else values.map(str))
        if places.duplicated().any():
            twins = list(places.index[places.duplicated(keep=False)])
            raise ValueError(
                f"Several of {twins} share their {' and '.join(names)}. A heat map needs one method a cell."
            )
        return places

    @property
    def _tie_floor(self) -> float:
        """Trials that were stopped at the target differ under it only by chance."""
        return max(self.manifest.settings.floor, self.manifest.settings.threshold)

    def _floor(self, function: str, dim: int, given: float | None = None) -> float | None:
        if any(p.optimum is None for p in self.manifest.problems if (p.name, p.dim) == (function, dim)):
            return None
        return self._tie_floor if given is None else given

    def _choose(self, function: str | None, dim: int | None) -> list[tuple[str, int]]:
        if function is not None and not isinstance(function, str):
            raise TypeError(f"function must be a name, got {type(function).__name__}. Pass axes as ax=.")
        chosen = [(name, size) for name, size in self.problems if function in (None, name) and dim in (None, size)]
        if not chosen:
            raise ValueError(f"No problem has function={function!r} and dim={dim!r}. Choose from {self.problems}.")
        return chosen

    def _parts_of(self, method: str, function: str, dim: int) -> Iterator[Part]:
        for index, problem in enumerate(self.manifest.problems):
            if (problem.name, problem.dim) == (function, dim):
                yield from self._parts[self.methods.index(method), index]

    def _curves(self, function: str, dim: int, band: tuple[float, float]) -> dict[str, pd.DataFrame]:
        if not 0 <= band[0] <= band[1] <= 1:
            raise ValueError(f"band must be two quantiles in order, such as (0.1, 0.9), got {band!r}.")
        return {
            method: curves.convergence(list(self._parts_of(method, function, dim)), band) for method in self.methods
        }

    def _errors(self, function: str, dim: int) -> dict[str, Any]:
        rows = self.frame.loc[(self.frame["function"] == function) & (self.frame["dim"] == dim), ["method", "error"]]
        return {method: rows.loc[rows["method"] == method, "error"].to_numpy() for method in self.methods}
