"""Figures for a paper's page: the critical-difference diagram, and many small panels of curves."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxswarm.studies.presentation.style import finish, legend_names, line_style, literal, wrapped

PAGE_WIDTH = 7.0  # Inches, across both columns of a journal.
_MOST_COLUMNS = 5
_SMALL = 7  # Points.


def diagram_size(methods: int) -> tuple[float, float]:
    return PAGE_WIDTH, 1.1 + 0.3 * methods


def critical_difference(ax: Axes, ranks: pd.Series, difference: float, note: str) -> Axes:
    """Mean ranks on an axis. A bar joins methods that Nemenyi's test does not tell apart."""
    count, half, ranks = len(ranks), math.ceil(len(ranks) / 2), ranks.sort_values(kind="stable")
    bars, ends = _cliques(ranks.to_numpy(), difference), (1, max(count, 1 + difference))
    for level, (low, high) in enumerate(bars, 1):
        ax.plot([low, high], [0.4 * level] * 2, color="black", linewidth=3.5, solid_capstyle="round", zorder=3)
    first_row, margin = 0.4 * len(bars) + 0.9, 0.02 * (ends[1] - 1)
    for place, (name, rank) in enumerate(ranks.items()):
        left = place < half
        row, edge = first_row + (place if left else count - 1 - place), 1 - margin if left else ends[1] + margin
        ax.plot([rank, rank, edge], [0, row, row], color="0.3", linewidth=0.9, clip_on=False)
        ax.text(edge, row, f" {wrapped(str(name))} ({rank:.2f}) ", ha="right" if left else "left", va="center")
    below = first_row + half
    ax.plot([1, 1 + difference], [below] * 2, "|-", color="black", clip_on=False)
    ax.text(1, below + 0.35, literal(f"CD = {difference:.2f}: {note}"), va="top", fontsize="small")
    ax.set(xlim=ends, ylim=(below + 1, 0), yticks=[])
    ax.xaxis.set(ticks_position="top", major_locator=ticker.MaxNLocator(min(count, 12), integer=True))
    ax.set_title("mean rank", fontsize="medium")
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    return ax


def _cliques(ranks: np.ndarray, difference: float) -> list[tuple[float, float]]:
    """The longest runs of sorted ranks that lie within the critical difference."""
    lasts = np.searchsorted(ranks, ranks + difference, side="right") - 1
    runs = enumerate(itertools.pairwise([0, *lasts]))
    return [(ranks[first], ranks[last]) for first, (before, last) in runs if last > max(first, before)]


def grid_shape(panels: int) -> tuple[int, int]:
    rows = math.ceil(panels / _MOST_COLUMNS)
    return rows, math.ceil(panels / rows)


def grid_size(panels: int) -> tuple[float, float]:
    rows, columns = grid_shape(panels)
    return PAGE_WIDTH, 0.9 + rows * min(0.9 * PAGE_WIDTH / columns, 2.4)


def shrink(ax: Axes, title: str) -> None:
    """Leave a panel only what must stand in it, in type that is legible when the figure fills a page's width."""
    for text in list(ax.texts):
        text.set_visible(text.get_text() != "floor")
        text.set_fontsize(_SMALL - 1)
    for line in ax.lines:
        line.set_linewidth(min(line.get_linewidth(), 0.9))
    ax.set(xlabel="", ylabel="")
    ax.set_title(literal(title), fontsize=_SMALL + 1, pad=2)
    ax.tick_params(which="both", labelsize=_SMALL - 0.5, length=2, pad=1)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(3, steps=[1, 2, 5, 10]))
    if ax.get_yscale() == "log":
        low, high = ax.get_ylim()
        narrow = high / low < 30
        ax.yaxis.set_major_locator(ticker.MaxNLocator(3) if narrow else ticker.LogLocator(numticks=4))
        ax.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g") if narrow else ticker.LogFormatterSciNotation())
        ax.yaxis.set_minor_locator(ticker.NullLocator())


def caption_grid(figure: Figure, methods: Sequence[str], drawn: Sequence[bool], quantity: str) -> None:
    handles = [Line2D([], [], **line_style(index)) for index in range(len(methods))]
    columns = max(1, min(len(methods), 90 // (8 + min(max(map(len, methods)), 44))))
    shown = (list(itertools.compress(each, drawn)) for each in (handles, legend_names(methods)))
    figure.legend(*shown, loc="outside upper center", ncols=columns, frameon=False, fontsize=_SMALL + 1)
    figure.supxlabel("evaluations", fontsize=_SMALL + 2)
    figure.supylabel(quantity, fontsize=_SMALL + 2)


def diversity(ax: Axes, curves: Mapping[str, tuple[np.ndarray, np.ndarray] | None], title: str) -> Axes:
    for index, curve in enumerate(curves.values()):
        if curve is not None:
            ax.plot(*curve, **line_style(index))
    ax.set_yscale("log", nonpositive="mask")
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return finish(ax, title, "evaluations", "diversity (median)")
