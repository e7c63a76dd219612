"""The tables of a paper."""

import math

import pandas as pd

from jaxswarm.studies.presentation.layouts import number, p_value
from jaxswarm.studies.presentation.tables import Table
from jaxswarm.studies.statistics.statistics import PROBLEM
from jaxswarm.studies.storing.manifest import problem_title

_SIGNS = {"win": "+", "tie": "=", "loss": "−"}
_FIGURES = ["best", "worst", "median", "mean", "std"]
PRINTED = "†: printed figures, not runs."


def mean_std_table(cells: pd.DataFrame, methods: list[str], baseline: str | None, caption: str) -> Table:
    """Functions by methods, with the baseline first."""
    methods = sorted((name for name in methods if name in set(cells["method"])), key=lambda name: name != baseline)
    digits, rows, bold = _digits(cells), list[list[str]](), set()
    for title, (_, own) in zip(_titles(cells), cells.groupby(PROBLEM, sort=False), strict=True):
        found = {cell["method"]: cell for cell in own.to_dict("records")}
        bold |= {(len(rows), 1 + at) for at, name in enumerate(methods) if found.get(name, {}).get("lowest")}
        rows.append([title, *(_mean_std(found[name], digits) if name in found else "" for name in methods)])
    if baseline is not None:
        outcomes = [cells.loc[cells["method"] == name, "outcome"].tolist() for name in methods[1:]]
        rows.append(["+ / = / −", "", *(" / ".join(str(each.count(one)) for one in _SIGNS) for each in outcomes)])
    return Table(caption, ["function", *methods], rows, names=1, bold=bold, footer=int(baseline is not None))


def _titles(cells: pd.DataFrame) -> list[str]:
    """Where there is one dimension, the caption gives it."""
    keys = cells[PROBLEM].drop_duplicates().to_numpy()
    return [problem_title(name, dim) if cells["dim"].nunique() > 1 else name for name, dim in keys]


def _digits(cells: pd.DataFrame) -> int:
    """Three, unless that would give the best mean's digits to many that are not the best."""
    lowest = cells.groupby(PROBLEM)["mean"].transform("min")
    for digits in (3, 4):
        alike = cells["mean"].map(f"{{:.{digits}g}}".format) == lowest.map(f"{{:.{digits}g}}".format)
        if (alike & ~cells["lowest"]).sum() <= cells["lowest"].sum() / 2:
            return digits
    return 6


def _mean_std(cell: dict, digits: int) -> str:
    spread = "" if math.isnan(cell["std"]) else f" ± {scientific(cell['std'])}"
    sign = _SIGNS.get(cell.get("outcome", ""), "")
    return f"{scientific(cell['mean'], digits)}{spread}{'†' * cell['printed']} {sign}".strip()


def scientific(value: float, digits: int = 3) -> str:
    return "" if math.isnan(value) else "inf" if math.isinf(value) else f"{value:.{digits - 1}E}"


def descriptive_table(cells: pd.DataFrame, caption: str) -> Table:
    firsts = ~cells.duplicated(PROBLEM)
    rows = [
        [problem_title(row["function"], row["dim"]) * first, row["method"] + "†" * row["printed"]]
        + [scientific(row[name], 4) for name in _FIGURES]
        for row, first in zip(cells.to_dict("records"), firsts, strict=True)
    ]
    return Table(caption, ["problem", "method", *_FIGURES], rows, names=2, grouped=True)


def posthoc_table(tests: pd.DataFrame, caption: str) -> Table:
    rows = [
        [t.method, t.other, t.outcome, f"{t.lead:.2f}", f"{t.z:.2f}", *map(p_value, (t.p, t.p_holm, t.p_nemenyi))]
        for t in tests.itertuples()
    ]
    return Table(caption, ["method", "against", "outcome", "lead", "z", "p", "p (Holm)", "p (Nemenyi)"], rows, names=3)


def signed_ranks_table(tests: pd.DataFrame, caption: str) -> Table:
    rows = [
        [
            t.method,
            t.other,
            t.outcome,
            str(t.problems),
            f"{t.r_plus:g}",
            f"{t.r_minus:g}",
            *map(p_value, (t.p, t.p_holm)),
        ]
        for t in tests.itertuples()
    ]
    return Table(caption, ["method", "against", "outcome", "problems", "R+", "R−", "p", "p (Holm)"], rows, names=3)


def score_table(scores: pd.DataFrame, caption: str) -> Table:
    rows = [[method, *(number(value, 6) for value in values)] for method, *values in scores.to_numpy()]
    return Table(caption, [name.replace("_", " ") for name in scores.columns], rows, names=1)


def timing_table(times: pd.DataFrame, caption: str) -> Table:
    rows = [[method, str(dim), *map(number, values)] for method, dim, *values in times.to_numpy()]
    return Table(caption, ["method", "D", "T0", "T1", "T2", "(T2 − T1) / T0"], rows, names=1)
