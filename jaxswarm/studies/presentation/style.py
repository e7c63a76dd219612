"""What all plots share: axes, colours and names that stay text."""

import itertools
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_DASHES = ["-", "--", "-.", ":"]
PANEL = (4.6, 3.5)  # Inches.
_LONGEST_LINE = 44  # Characters of a label.


def line_style(index: int) -> dict[str, Any]:
    """Seven colours against four dashes give 28 different lines, and neighbours differ in print as well."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def literal(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def panels(
    count: int, given: Any, columns: int = 3, size: tuple[float, float] = PANEL, margin: float = 0
) -> list[Axes]:
    """The axes that the caller gave, or a new figure with that many, and `margin` inches to spare for a legend."""
    if given is not None:
        axes = list(np.ravel(given))
        if len(axes) < count:
            raise ValueError(f"This plot has {count} panels, but got {len(axes)} axes. Pass more, or choose fewer.")
        return axes[:count]
    from matplotlib import pyplot

    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = pyplot.figure(figsize=(size[0] * columns + margin, size[1] * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def one_or_all(axes: Sequence[Axes]) -> Any:
    return axes[0] if len(axes) == 1 else np.array(axes)


def finish(ax: Axes, title: str, xlabel: str = "", ylabel: str = "") -> Axes:
    ax.set(title=literal(title), xlabel=literal(xlabel), ylabel=literal(ylabel), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def legend(axes: Sequence[Axes], labels: Sequence[str], drawn: Sequence[bool] | None = None) -> None:
    """One legend for panels that share their lines. It goes beside the top right one, where it can hide nothing."""
    corner = max(axes, key=lambda ax: (round(ax.get_position().y1, 2), ax.get_position().x1))
    handles = [Line2D([], [], **line_style(index)) for index in range(len(labels))]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": _legend_columns(labels)}
    shown = (list(itertools.compress(each, drawn or [True] * len(labels))) for each in (handles, legend_names(labels)))
    corner.legend(*shown, frameon=False, fontsize="small", **place)


def legend_names(labels: Sequence[str]) -> list[str]:
    """Matplotlib drops a label that starts with an underscore."""
    return [" " * label.startswith("_") + wrapped(label) for label in labels]


def legend_width(labels: Sequence[str]) -> float:
    """In inches, roughly."""
    return _legend_columns(labels) * (0.6 + label_width(labels))


def label_width(labels: Sequence[str]) -> float:
    return 0.075 * min(max(map(len, labels)), _LONGEST_LINE)


def wrapped(label: str) -> str:
    return literal(textwrap.fill(label, _LONGEST_LINE))


def distribution_size(labels: Sequence[str]) -> tuple[float, float]:
    return PANEL[0] + label_width(labels), max(PANEL[1], 0.8 + 0.3 * len(labels))


def _legend_columns(labels: Sequence[str]) -> int:
    return math.ceil(sum(math.ceil(len(label) / _LONGEST_LINE) for label in labels) / 14)
