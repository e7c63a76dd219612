"""A study's figures. Matplotlib is imported only when one is drawn."""

from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from jaxswarm.studies.presentation.tabulation import Tabulation
from jaxswarm.studies.statistics import across, curves
from jaxswarm.studies.statistics.analysis import ALPHA
from jaxswarm.studies.statistics.statistics import quantiles
from jaxswarm.studies.storing.manifest import problem_title


class Views(Tabulation):
    """Most plots take `function` and `dim` to choose problems, and `ax`: one Axes, or one for each problem.

    They return the Axes that they drew on, or an array of them for several problems.
    """

    def plot_convergence(
        self,
        function: str | None = None,
        dim: int | None = None,
        *,
        ax: Any = None,
        band: tuple[float, float] = (0.25, 0.75),
        floor: float | None = None,
        by: str = "median",
    ) -> Any:
        """The median or "mean" error against evaluations, in a band between two quantiles, drawn down to `floor`."""
        from jaxswarm.studies.presentation import plots, style

        chosen, span, by = self._choose(function, dim), f"{100 * band[0]:g}–{100 * band[1]:g}%", self._centre(by)
        axes = style.panels(len(chosen), ax, margin=style.legend_width(self.methods))
        for panel, key in zip(axes, chosen, strict=True):
            plots.convergence(panel, self._curves(*key, band), problem_title(*key), self._floor(*key, floor), by, span)
        style.legend(axes, self.methods, self._own)
        return style.one_or_all(axes)

    def plot_convergence_grid(self, dim: int | None = None, *, by: str = "median", figure: Any = None) -> Any:
        """Every problem's curves in small panels, for a figure of a page's width. Returns the figure."""
        from jaxswarm.studies.presentation import paper_plots, plots

        chosen, by = self._choose(None, dim), self._centre(by)
        if figure is None:
            from matplotlib import pyplot

            figure = pyplot.figure(figsize=paper_plots.grid_size(len(chosen)), layout="constrained")
        several = len({size for _, size in chosen}) > 1
        for place, key in enumerate(chosen, 1):
            panel = figure.add_subplot(*paper_plots.grid_shape(len(chosen)), place)
            plots.convergence(panel, self._curves(*key, (0.5, 0.5)), "", self._floor(*key), by, "")
            paper_plots.shrink(panel, problem_title(*key) if several else key[0])
        quantity = "error" if all(self._has_optimum(*key) for key in chosen) else "error or value"
        paper_plots.caption_grid(figure, self.methods, self._own, f"best {quantity} ({by})")
        return figure

    def plot_critical_difference(self, *, by: str | None = None, alpha: float = ALPHA, ax: Any = None) -> Any:
        """Demšar's diagram of the mean ranks. A bar joins methods that Nemenyi's test does not tell apart."""
        from jaxswarm.studies.presentation import paper_plots, style

        self._check(None, alpha)
        scores = self._shared_scores(by)
        ranks = across.friedman(scores).set_index("method")
        ranks.index = [name + "†" * (name in set(self.printed["method"])) for name in ranks.index]
        note = f"Nemenyi, {100 * alpha:g}%, {self._centre(by)}s of {len(scores)} problems"
        note += "; the budgets differ" * bool(self.unequal_budgets)
        (panel,) = style.panels(1, ax, size=paper_plots.diagram_size(len(ranks)))
        return paper_plots.critical_difference(
            panel, ranks["mean_rank"], across.critical_difference(scores, alpha), note
        )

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
        longest = max(max([1, *self.budgets.get(key, {}).values()]) / key[1] for key in chosen)
        shares = {
            method: curves.runtime_ecdf([(p, key[1]) for key in chosen for p in self._parts_of(method, *key)], longest)
            for method in self.methods
        }
        title = problem_title(*chosen[0]) if len(chosen) == 1 else f"{len(chosen)} problems"
        axes = style.panels(1, ax, margin=style.legend_width(self.methods))
        style.legend(axes, self.methods, self._own)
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
    def _own(self) -> list[bool]:
        """For each method, whether it was run here, and so has curves."""
        return [not method.imported for method in self.manifest.methods]

    def _floor(self, function: str, dim: int, given: float | None = None) -> float | None:
        if not self._has_optimum(function, dim):
            return None
        return self._tie_floor if given is None else given

    def _errors(self, function: str, dim: int) -> dict[str, Any]:
        rows = self.frame.loc[(self.frame["function"] == function) & (self.frame["dim"] == dim), ["method", "error"]]
        return {method: rows.loc[rows["method"] == method, "error"].to_numpy() for method in self.methods}
