"""A study's figures. Each draws frames on the axes that it is given.

`floor` is None for a problem whose optimum is unknown. Its values are then drawn as they are, on a linear scale.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colors, ticker
from matplotlib.axes import Axes

from jaxswarm.studies.statistics import quantiles
from jaxswarm.studies.style import finish, legend, line_style, literal

_MOST_DOTS = 200


def _shown(errors: object, floor: float | None) -> np.ndarray:
    values = np.asarray(errors, dtype=float)
    return values if floor is None else np.maximum(values, max(floor, 1e-300))


def _quantity(floor: float | None) -> str:
    return "value" if floor is None else "error"


def convergence(ax: Axes, curves: Mapping[str, pd.DataFrame], title: str, floor: float | None, band: str) -> Axes:
    lines = []
    for index, curve in enumerate(curves.values()):
        low, median, high = (_shown(curve[name], floor) for name in ("low", "median", "high"))
        style = line_style(index)
        ax.fill_between(curve["nfev"], low, high, color=style["color"], alpha=0.18, linewidth=0)
        lines += ax.plot(curve["nfev"], median, **style)
    if floor is not None:
        ax.set_yscale("log")
        if floor > 0 and any((curve["low"] <= floor).any() for curve in curves.values()):
            lines.append(ax.axhline(floor, color="0.5", linewidth=0.8, zorder=1))
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    legend(ax, lines, [*curves, "floor"][: len(lines)])
    return finish(ax, title, "evaluations", f"best {_quantity(floor)} (median, {band})")


def distribution(ax: Axes, samples: Mapping[str, np.ndarray], title: str, floor: float | None) -> Axes:
    """For each method the range, the quartiles, the median and the first trials as dots."""
    for index, errors in enumerate(samples.values()):
        if np.isfinite(errors).any():
            _box(ax, index, _shown(errors, floor))
    if floor is not None:
        ax.set_xscale("log")
    failures = [int(np.isinf(errors).sum()) for errors in samples.values()]
    names = [literal(name) + (f"\n({n:,} failed)" if n else "") for name, n in zip(samples, failures, strict=True)]
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    cut = floor and any((errors <= floor).any() for errors in samples.values())
    return finish(ax, title, f"final {_quantity(floor)}" + (f" (drawn no lower than {floor:g})" if cut else ""))


def _box(ax: Axes, row: int, values: np.ndarray) -> None:
    colour, last = line_style(row)["color"], values[np.isfinite(values)].max()
    best, q1, median, q3 = quantiles(values, [0, 0.25, 0.5, 0.75])
    dots = values[:_MOST_DOTS]
    ax.hlines(row, best, last, color=colour, linewidth=0.8)
    ax.fill_between([min(q1, last), min(q3, last)], row - 0.3, row + 0.3, color=colour, alpha=0.25)
    ax.plot(dots, row + np.random.default_rng(0).uniform(-0.22, 0.22, len(dots)), ".", color=colour, ms=3, alpha=0.6)
    ax.plot([median] * 2, [row - 0.3, row + 0.3], color="black", linewidth=1.6, solid_capstyle="butt")


def runtime_ecdf(ax: Axes, curves: Mapping[str, pd.DataFrame], title: str) -> Axes:
    lines = [
        ax.step(curve["nfev_per_dim"], curve["share"], where="post", **line_style(index))[0]
        for index, curve in enumerate(curves.values())
    ]
    ax.set(xscale="log", ylim=(0, 1.02))
    legend(ax, lines, list(curves))
    return finish(ax, title, "evaluations / dimension", "share of targets reached (1e2 to 1e-8)")


def sweep(ax: Axes, medians: pd.DataFrame, title: str, floor: float | None) -> Axes:
    """A heat map of a pivot table, with each cell's number in it."""
    values = np.ma.masked_invalid(_shown(medians, floor))
    norm = colors.Normalize() if floor is None or not values.count() else colors.LogNorm()
    image = ax.imshow(values, norm=norm, cmap="viridis", origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=f"median {_quantity(floor)}")
    ax.set_xticks(range(medians.shape[1]), [_setting(value) for value in medians.columns])
    ax.set_yticks(range(medians.shape[0]), [_setting(value) for value in medians.index])
    if max(medians.shape) <= 8:
        for (row, column), value in np.ndenumerate(_shown(medians, floor)):
            text = "" if np.isnan(value) else "failed" if np.isinf(value) else f"{value:.{4 if floor is None else 2}g}"
            ink = "white" if np.isfinite(value) and norm(value) < 0.55 else "black"
            ax.text(column, row, text, color=ink, ha="center", va="center", fontsize="x-small")
    finish(ax, title, str(medians.columns.name), str(medians.index.name or "")).grid(False)
    return ax


def _setting(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else literal(str(value))
