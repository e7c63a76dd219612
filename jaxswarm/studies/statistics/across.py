"""Tests across problems, on a table of scores with a row for each problem and a column for each method.

They are those of Demšar, "Statistical comparisons of classifiers over multiple data sets" (2006). Lower is better.
"""

import itertools
import math

import numpy as np
import pandas as pd
from scipy import stats

from jaxswarm.studies.statistics.statistics import holm, outcomes


def friedman(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean ranks, best first, with the p of Friedman's test that all methods are alike."""
    ranks = scores.rank(axis="columns")
    (problems, methods), values = ranks.shape, ranks.to_numpy()
    p = np.nan
    if problems >= 2 and methods >= 3:
        p = 1.0 if np.all(values == values[0, 0]) else float(stats.friedmanchisquare(*values.T).pvalue)
    table = pd.DataFrame({"method": ranks.columns, "mean_rank": ranks.mean().to_numpy(), "friedman_p": p})
    return table.sort_values("mean_rank", kind="stable")


def posthoc(scores: pd.DataFrame, baseline: str | None, alpha: float) -> pd.DataFrame:
    """Differences of mean ranks, with Holm's and Nemenyi's p-values. The outcome is Holm's."""
    ranks, pairs = scores.rank(axis="columns").mean(), _pairs(scores, baseline)
    lead = ranks[pairs["other"]].to_numpy() - ranks[pairs["method"]].to_numpy()
    z = lead / _rank_error(scores)
    sizes, places = np.unique(np.abs(z), return_inverse=True)  # The studentised range is slow to integrate.
    p = 2 * stats.norm.sf(np.abs(z))
    nemenyi = stats.studentized_range.sf(math.sqrt(2) * sizes, len(ranks), np.inf)[places]
    tests = pairs.assign(lead=lead, z=z, p=p, p_holm=holm(p), p_nemenyi=nemenyi)
    return tests.assign(outcome=outcomes(tests["p_holm"], alpha, lead > 0))


def critical_difference(scores: pd.DataFrame, alpha: float) -> float:
    """Nemenyi's: two mean ranks differ if they are further apart than this."""
    return float(stats.studentized_range.ppf(1 - alpha, scores.shape[1], np.inf)) / math.sqrt(2) * _rank_error(scores)


def signed_ranks(scores: pd.DataFrame, baseline: str | None, alpha: float) -> pd.DataFrame:
    """Wilcoxon's test on the problems that each pair shares. Those on which it ties are left out."""
    pairs = _pairs(scores, baseline)
    found = [_signed_rank(*scores[[one, other]].dropna().to_numpy().T) for one, other in pairs.to_numpy()]
    tests = pairs.join(pd.DataFrame(found, columns=["problems", "r_plus", "r_minus", "p"]))
    tests["p_holm"] = holm(tests["p"].to_numpy(float))
    return tests.assign(outcome=outcomes(tests["p_holm"], alpha, tests["r_plus"] > tests["r_minus"]))


def _signed_rank(one: np.ndarray, other: np.ndarray) -> tuple[int, float, float, float]:
    leads = np.nan_to_num(other[one != other] - one[one != other])  # A failure loses by the most.
    ranks = stats.rankdata(np.abs(leads))
    p = float(stats.wilcoxon(leads).pvalue) if len(leads) else 1.0
    return len(one), float(ranks[leads > 0].sum()), float(ranks[leads < 0].sum()), p


def _rank_error(scores: pd.DataFrame) -> float:
    problems, methods = scores.shape
    return math.sqrt(methods * (methods + 1) / (6 * problems))


def _pairs(scores: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    names = list(scores.columns)
    pairs = itertools.combinations(names, 2) if baseline is None else ((n, baseline) for n in names if n != baseline)
    return pd.DataFrame(list(pairs), columns=["method", "other"])
