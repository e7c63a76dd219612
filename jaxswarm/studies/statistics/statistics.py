"""Summaries and tests of a frame of trials.

A failed trial has an infinite error, so it ranks last and counts in every quantile.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from jaxswarm.core.checks import suggest

PROBLEM = ["function", "dim"]
CONFIDENCE = 0.95
_MOST_EXACT = 8  # SciPy's test is exact for a sample this small, unless there are ties.
# The relative difference that rounding can make in an objective's value.
ROUNDING = {"float64": 2.0**-43, "float32": 2.0**-20}
_RESIDUE_BITS = 10
_FEWEST_DIGITS, _FULL_DIGITS = 3, 13  # Of imported errors.
CORRECTIONS = {
    "holm": "Holm's correction over all tests",
    "holm-per-pair": "Holm's correction over the problems of each pair",
    "bonferroni": "Bonferroni's correction over all tests",
    "fdr": "Benjamini and Hochberg's false discovery rate",
    "none": "no correction for multiple tests",
}
_SUMMARY_COLUMNS = [
    *("method", *PROBLEM, "trials", "nfev", "median", "q1", "q3", "best", "worst", "median_low", "median_high"),
    *("failed", "success_rate", "success_low", "success_high", "ert", "mean", "std"),
]
_TEST_COLUMNS = [*PROBLEM, "method", "other", "effect", "p"]


def quantiles(values: np.ndarray, levels: Any) -> np.ndarray:
    """Quantiles along the first axis. NumPy's own turn to NaN next to an infinite value."""
    finite = np.isfinite(values)
    capped = np.where(finite, values, np.max(values, where=finite, initial=0))
    return np.where(
        np.isinf(np.quantile(values, levels, axis=0, method="higher")), np.inf, np.quantile(capped, levels, 0)
    )


def median_interval(values: np.ndarray) -> tuple[float, float]:
    """The percentile bootstrap interval of the median, exactly and without resampling.

    The m-th smallest of a resample is the order statistic at a Beta(m, n + 1 - m) share of the sample.
    For an even n the two middle values are not averaged, which can only widen the interval.
    """
    n, tail = len(values), (1 - CONFIDENCE) / 2
    middles = np.array([(n + 1) // 2, n // 2 + 1])
    places = np.ceil(n * stats.beta.ppf([tail, 1 - tail], middles, n + 1 - middles)).astype(int) - 1
    low, high = np.partition(values, places)[places]
    return float(low), float(high)


def rate_interval(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's interval for a success rate."""
    low, high = stats.binomtest(successes, trials).proportion_ci(CONFIDENCE, method="wilson")
    return float(low), float(high)


def expected_running_time(solved_at: np.ndarray, nfev: np.ndarray) -> float:
    """Evaluations per success, if unsuccessful trials are restarted. `solved_at` is 0 for those."""
    successes = np.count_nonzero(solved_at)
    if (solved_at < 0).any() or not nfev.all():  # Imported runs need not say when, or of how many.
        return np.nan
    return float(np.where(solved_at > 0, solved_at, nfev).sum() / successes) if successes else np.inf


def holm(p: np.ndarray) -> np.ndarray:
    """Adjust p-values so that the chance of any false finding among them is at most the level they are read at."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)))
    return adjusted


def rank_tests(first: np.ndarray, others: list[np.ndarray]) -> list[tuple[float, float]]:
    """Against each other sample: Vargha and Delaney's A, the chance that `first` is lower, and Mann-Whitney's p."""
    sizes = {len(other) for other in others}
    # One call for all is far quicker in a sweep. Small samples go singly, as each may or may not get the exact test.
    if len(others) > 1 and (len(sizes) > 1 or min(len(first), *sizes) <= _MOST_EXACT):
        return [rank_tests(first, [other])[0] for other in others]
    rows = np.stack(others)
    with np.errstate(invalid="ignore", divide="ignore"):
        test = stats.mannwhitneyu(rows, first[None], axis=1)
    all_equal = np.all(rows == first[0], axis=1) & np.all(first == first[0])
    effects = test.statistic / (len(first) * rows.shape[1])
    return list(zip(effects.tolist(), np.where(all_equal, 1.0, test.pvalue).tolist(), strict=True))


def summarise(frame: pd.DataFrame) -> pd.DataFrame:
    """One row for each method on each problem."""
    groups = frame.groupby(["method", *PROBLEM], sort=False)
    rows = [dict(zip(["method", *PROBLEM], key, strict=True)) | _describe(rows) for key, rows in groups]
    return pd.DataFrame(rows, columns=_SUMMARY_COLUMNS)


def describe(frame: pd.DataFrame, floor: float, dtype: str) -> pd.DataFrame:
    """The figures that papers give, of errors that have been made to tie."""
    rows = [
        (*problem, method, len(errors), *quantiles(errors, [0, 1, 0.5]), *_moments(errors))
        for problem, own in frame.groupby(PROBLEM, sort=False)
        for method, errors in _samples(own, floor, dtype).items()
    ]
    return pd.DataFrame(rows, columns=[*PROBLEM, "method", "trials", "best", "worst", "median", "mean", "std"])


def _moments(errors: np.ndarray) -> tuple[float, float]:
    """Measured from the least, so that equal errors have exactly that mean and no deviation."""
    if np.isinf(errors).any():
        return np.inf, np.nan
    above = np.sort(errors) - errors.min()
    return errors.min() + above.mean(), above.std(ddof=1) if len(errors) > 1 else np.nan


def _describe(rows: pd.DataFrame) -> dict[str, Any]:
    errors = rows["error"].to_numpy()
    row: dict[str, Any] = {"trials": len(rows), "nfev": int(rows["nfev"].max())}
    row |= dict(zip(["median", "q1", "q3", "best", "worst"], quantiles(errors, [0.5, 0.25, 0.75, 0, 1]), strict=True))
    row |= dict(zip(["median_low", "median_high"], median_interval(errors), strict=True))
    return (
        row
        | {"failed": int(np.isinf(errors).sum())}
        | _successes(rows)
        | dict(zip(["mean", "std"], _moments(errors), strict=True))
    )


def _successes(rows: pd.DataFrame) -> dict[str, float]:
    names = ["success_rate", "success_low", "success_high", "ert"]
    if rows["optimum"].isna().any():
        return dict.fromkeys(names, np.nan)
    solved_at = rows["solved_at"].to_numpy()
    successes = int(np.count_nonzero(solved_at))
    ert = expected_running_time(solved_at, rows["nfev"].to_numpy())
    return dict(zip(names, [successes / len(rows), *rate_interval(successes, len(rows)), ert], strict=True))


def as_printed(frame: pd.DataFrame, imported: list[str]) -> pd.DataFrame:
    """Round all errors on a problem as the imported ones were, or runs that end in one local minimum would not tie."""
    theirs = frame[frame["method"].isin(imported)]
    digits = theirs.groupby("method")["error"].transform(_printed_digits)
    fewest = digits.groupby([theirs[name] for name in PROBLEM]).min()[lambda count: count < _FULL_DIGITS]
    if fewest.empty:
        return frame
    counts = fewest.reindex(pd.MultiIndex.from_frame(frame[PROBLEM])).fillna(17).astype(int)
    return frame.assign(error=list(map(_rounded, frame["error"], counts)))


def _printed_digits(errors: pd.Series) -> int:
    fitting = (count for count in range(_FEWEST_DIGITS, _FULL_DIGITS) if all(_rounded(e, count) == e for e in errors))
    return next(fitting, _FULL_DIGITS)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _samples(rows: pd.DataFrame, floor: float, dtype: str) -> dict[str, np.ndarray]:
    """Each method's errors, with those that tie made equal. Without an optimum there is no floor."""
    errors, optima = rows["error"].to_numpy(float), rows["optimum"].to_numpy(float)
    if np.isnan(optima).any():
        errors = np.where(_is_residue(errors, ROUNDING[dtype]), 0, errors)
    else:
        errors = _floored(errors, floor)
    origin = np.nan_to_num(np.abs(optima)).max()
    tied = pd.Series(_merged(errors, origin, ROUNDING[dtype]), rows.index)
    return {method: sample.to_numpy() for method, sample in tied.groupby(rows["method"], sort=False)}


def _floored(errors: np.ndarray, floor: float) -> np.ndarray:
    """A printed optimum may lie above the true one. The floor then lies on the lowest value that was found, too."""
    errors = np.where(np.abs(errors) <= floor, 0, errors)
    lowest = min(errors.min(), 0)
    return np.where(errors <= lowest + floor, lowest, errors)


def _is_residue(values: np.ndarray, rounding: float) -> np.ndarray:
    """What terms that cancel leave of a zero is tiny and has few bits, unlike a value that is small in earnest."""
    tiny = np.abs(values) <= 8 * rounding
    return tiny & (np.frexp(np.where(tiny, values, 0))[0] * 2**_RESIDUE_BITS % 1 == 0)


def _merged(errors: np.ndarray, origin: float, rounding: float) -> np.ndarray:
    """Give each group of errors that differ by rounding its lowest. No group is wider than rounding."""
    values, places = np.unique(errors, return_inverse=True)
    slack = rounding * (origin + np.abs(values))
    for at in np.flatnonzero(values[1:] <= (values + slack)[:-1]):
        if values[at + 1] <= values[at] + slack[at]:
            values[at + 1] = values[at]
    return values[places]


def pairwise_tests(
    frame: pd.DataFrame, floor: float, alpha: float, baseline: str | None = None, dtype: str = "float64"
) -> pd.DataFrame:
    """Test each pair of methods on each problem, or each method against a baseline."""
    found = []
    for problem, rows in frame.groupby(PROBLEM, sort=False):
        samples = _samples(rows, floor, dtype)
        names = list(samples)
        for place, method in enumerate(names):
            others = names[place + 1 :] if baseline is None else [name for name in names if name == baseline != method]
            results = rank_tests(samples[method], [samples[other] for other in others]) if others else []
            found += [(*problem, method, other, *result) for other, result in zip(others, results, strict=True)]
    return corrected(pd.DataFrame(found, columns=_TEST_COLUMNS), "holm", alpha)


def corrected(tests: pd.DataFrame, correction: str, alpha: float) -> pd.DataFrame:
    """Add `p_adjusted` and the outcomes that follow from it. `p_holm` is Holm's over all rows, whatever is chosen."""
    if correction not in CORRECTIONS:
        raise ValueError(f"There is no correction {correction!r}. {suggest(correction, CORRECTIONS)}")
    tests = tests[_TEST_COLUMNS].reset_index(drop=True)
    p = tests["p"].to_numpy(float)
    adjust = {
        "holm": lambda: holm(p),
        "holm-per-pair": lambda: tests.groupby(["method", "other"])["p"].transform(lambda own: holm(own.to_numpy())),
        "bonferroni": lambda: np.minimum(p * len(p), 1),
        "fdr": lambda: stats.false_discovery_control(p),
        "none": lambda: p,
    }
    adjusted = adjust[correction]() if len(p) else p
    return tests.assign(p_holm=holm(p), outcome=outcomes(adjusted, alpha, tests["effect"] > 0.5), p_adjusted=adjusted)


def outcomes(p: Any, alpha: float, leads: Any) -> np.ndarray:
    return np.where(p >= alpha, "tie", np.where(leads, "win", "loss"))


def tally(tests: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Count wins, ties and losses for each value of the columns `by`, seeing every test from both sides."""
    mirrored = tests.rename(columns={"method": "other", "other": "method"})
    mirrored["outcome"] = tests["outcome"].map({"win": "loss", "tie": "tie", "loss": "win"})
    both = pd.concat([tests, mirrored], ignore_index=True)
    counts = {name: both["outcome"] == one for name, one in [("wins", "win"), ("ties", "tie"), ("losses", "loss")]}
    return both[by].assign(**counts).groupby(by, sort=False).sum().reset_index()
