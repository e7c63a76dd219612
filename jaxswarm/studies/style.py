"""What all plots share: axes, colours and names that stay text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_DASHES = ["-", "--", "-.", ":"]
PANEL = (5.2, 3.6)  # Inches.


def line_style(index: int) -> dict[str, Any]:
    """Seven colours against four dashes give 28 different lines, and neighbours differ in print as well."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def literal(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def panels(count: int, given: Any, columns: int = 3, size: tuple[float, float] = PANEL) -> list[Axes]:
    """The axes that the caller gave, or a new figure with that many."""
    if given is not None:
        axes = list(np.ravel(given))
        if len(axes) < count:
            raise ValueError(f"This plot has {count} panels, but got {len(axes)} axes. Pass more, or choose fewer.")
        return axes[:count]
    from matplotlib import pyplot

    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def one_or_all(axes: Sequence[Axes]) -> Any:
    return axes[0] if len(axes) == 1 else np.array(axes)


def finish(ax: Axes, title: str, xlabel: str = "", ylabel: str = "") -> Axes:
    ax.set(title=literal(title), xlabel=literal(xlabel), ylabel=literal(ylabel), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Beside the axes, where it can hide no line."""
    # Matplotlib drops a label that starts with an underscore.
    names = [" " * label.startswith("_") + literal(label) for label in labels]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": math.ceil(len(names) / 14) or 1}
    ax.legend(handles, names, frameon=False, fontsize="small", **place)
