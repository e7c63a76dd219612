"""Cross-validation of subsets by the estimator itself."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils.parallel import Parallel, delayed


def make_folds(cv: Any, estimator: Any, X: Any, y: Any, groups: Any) -> list[tuple]:
    """Split once, so that every subset meets the same folds. A bare number of folds keeps groups whole."""
    splitter = check_cv(cv, y, classifier=is_classifier(estimator))
    if groups is not None and isinstance(cv, int | np.integer | None):
        splitter = (StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold)(splitter.n_splits)
    folds = list(splitter.split(X, y, groups))
    if not folds:
        raise ValueError("cv gave no folds. A generator is used up by one fit, so pass a splitter or a list.")
    return folds


class Validator:
    """Scores rows of column flags. A subset on which the estimator raises gets NaN, as in a grid search."""

    def __init__(self, estimator: Any, scorer: Callable, X: Any, y: Any, folds: list[tuple], pool: Parallel) -> None:
        self.estimator, self.scorer, self.X, self.y, self.folds, self.pool = estimator, scorer, X, y, folds, pool
        self.failures = 0
        self.first_error: Exception | None = None

    def __call__(self, subsets: np.ndarray) -> np.ndarray:
        task = delayed(_cross_validate)
        results = self.pool(task(self.estimator, self.scorer, self.X[:, s], self.y, self.folds) for s in subsets)
        errors = [result for result in results if isinstance(result, Exception)]
        self.failures += len(errors)
        self.first_error = self.first_error or next(iter(errors), None)
        return np.array([np.nan if isinstance(result, Exception) else result for result in results], float)

    def give_up(self) -> Exception:
        """Why no subset could be scored."""
        if self.first_error:
            return self.first_error
        return ValueError(
            f"No subset has a finite score. Check the scorer, and the folds of n_samples={self.X.shape[0]}."
        )

    def warn_of_failures(self) -> None:
        if self.failures:
            message = f"{self.failures} subsets could not be scored and were passed over. The first raised: "
            warnings.warn(message + repr(self.first_error), FitFailedWarning, stacklevel=3)


def _cross_validate(estimator: Any, scorer: Callable, X: Any, y: Any, folds: list[tuple]) -> float | Exception:
    def part(rows: np.ndarray) -> tuple:
        return X[rows], None if y is None else y[rows]

    try:
        return float(np.mean([scorer(clone(estimator).fit(*part(train)), *part(test)) for train, test in folds]))
    except Exception as error:
        return error
