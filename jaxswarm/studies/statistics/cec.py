"""The scores of the CEC competitions, and the counts at which their organisers want errors recorded."""

import re

import numpy as np
import pandas as pd

from jaxswarm.studies.statistics.statistics import PROBLEM

SUITES = ("cec2017", "cec2022")
FLOOR = 1e-8
_WEIGHTS = {10: 0.1, 30: 0.2, 50: 0.3, 100: 0.4}


def member(function: str) -> tuple[str, int] | None:
    """The competition and the number of a function, if it belongs to one."""
    found = re.fullmatch(rf"({'|'.join(SUITES)})-f(\d+)", function)
    return (found[1], int(found[2])) if found else None


def checkpoints(suite: str, dim: int, max_evals: int) -> np.ndarray:
    shares = np.r_[0.01, 0.02, 0.03, 0.05, np.arange(1, 11) / 10]
    if suite == "cec2022":
        shares = float(dim) ** (np.arange(16) / 5 - 3)
    return np.maximum(np.floor(shares * max_evals + 1e-6), 1).astype(int)


def score_2017(means: pd.DataFrame) -> pd.DataFrame:
    """50 points for the least weighted sum of mean errors, and 50 for that of their ranks."""
    weights = means.index.get_level_values("dim").map(_WEIGHTS).to_numpy(float)
    if np.isnan(weights).any():
        raise ValueError(f"CEC 2017's score has weights only for the dimensions {', '.join(map(str, _WEIGHTS))}.")
    errors, ranks = (table.mul(weights, axis="index").sum() for table in (means, means.rank(axis="columns")))
    points = sum((50 * sums.min() / sums).where(sums > sums.min(), 50) for sums in (errors, ranks))
    return _ordered(pd.DataFrame({"score": points, "sum_of_errors": errors, "sum_of_ranks": ranks}))


def score_2022(runs: pd.DataFrame) -> pd.DataFrame:
    """The number of other methods' runs that a method's runs beat: by time to the floor, and then by error."""
    counts = runs.groupby([*PROBLEM, "method"]).size()
    if counts.nunique() > 1:
        raise ValueError(
            f"CEC 2022's score needs equal numbers of runs, but there are {counts.min()} to {counts.max()}."
        )
    solved, count = runs["error"] <= FLOOR, counts.iloc[0]
    merit = runs["error"].where(~solved, -1 / runs["solved_at"].clip(lower=1))
    ranks = merit.groupby([runs[name] for name in PROBLEM]).rank(ascending=False)
    return _ordered(pd.DataFrame({"score": (ranks - (count + 1) / 2).groupby(runs["method"], sort=False).sum()}))


def _ordered(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("score", ascending=False, kind="stable").rename_axis("method").reset_index()
