"""Cross-validation of linear models on many subsets in one compiled program."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from jaxswarm.applications.padding import padded, padded_size
from jaxswarm.applications.selection.tables import has_text
from jaxswarm.core.pytree import pytree, static

_BATCH = 16
_NEWTON_STEPS = 30
_WORST_CONDITION = 1e10
_MOST_FOLD_ROWS = 20_000_000  # Folds times rows. Each takes 16 bytes.
# Settings that are read here, or that do not change the fitted model. All others must be at their defaults.
_KNOWN = {"alpha", "C", "copy_X", "copy", "n_jobs", "random_state", "verbose"}
# Rows times the square of a subset's padded width. Beyond it arithmetic outweighs scikit-learn's cost for each call.
_MOST_WORK, _MOST_LOGISTIC_WORK = 30_000_000, 4_000_000
_LEAST_WIDTH = 16


def _mean(amounts: Array, weights: Array) -> Array:
    return weights @ amounts / weights.sum()


def _squared_error(y: Array, output: Array, weights: Array) -> Array:
    return _mean((y - output) ** 2, weights)


def _r2(y: Array, output: Array, weights: Array) -> Array:
    # scikit-learn has its own rules for a constant target, which a NaN leaves to it.
    varies = jnp.where(weights > 0, y, jnp.inf).min() < jnp.where(weights > 0, y, -jnp.inf).max()
    return jnp.where(
        varies, 1 - _squared_error(y, output, weights) / _squared_error(y, _mean(y, weights), weights), jnp.nan
    )


def _accuracy(y: Array, output: Array, weights: Array) -> Array:
    return _mean((output > 0) == (y > 0), weights)


def _balanced_accuracy(y: Array, output: Array, weights: Array) -> Array:
    return (_accuracy(y, output, weights * (y > 0)) + _accuracy(y, output, weights * (y < 0))) / 2


def _roc_auc(y: Array, output: Array, weights: Array) -> Array:
    ordered, negatives = lax.sort((output, weights * (y < 0)), num_keys=1)
    below = jnp.append(0, jnp.cumsum(negatives))
    beaten = below[jnp.searchsorted(ordered, output, "left")] + below[jnp.searchsorted(ordered, output, "right")]
    return _mean(beaten / (2 * below[-1]), weights * (y > 0))


# Each takes the target (-1 or 1 for classes), the model's linear output and the rows' weights.
Metric = Callable[[Array, Array, Array], Array]
_REGRESSION: dict[Any, Metric] = {
    None: _r2,
    "r2": _r2,
    "neg_mean_squared_error": lambda *fold: -_squared_error(*fold),
    "neg_root_mean_squared_error": lambda *fold: -jnp.sqrt(_squared_error(*fold)),
    "neg_mean_absolute_error": lambda y, output, weights: -_mean(abs(y - output), weights),
}
_CLASSES: dict[Any, Metric] = {
    None: _accuracy,
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "roc_auc": _roc_auc,
}
_METRICS = {
    LinearRegression: _REGRESSION,
    Ridge: _REGRESSION,
    RidgeClassifier: _CLASSES,
    LogisticRegression: {
        **_CLASSES,
        "neg_log_loss": lambda y, output, weights: -_mean(jax.nn.softplus(-y * output), weights),
    },
}


@pytree
class LinearScorer:
    """Data and folds, padded with rows of no weight. A fold is a weight for each row."""

    columns: Array  # (features, rows)
    y: Array
    train: Array
    test: Array
    penalty: Array
    standardise: Array
    logistic: bool = static()
    metric: Metric = static()

    def __call__(self, subsets: np.ndarray) -> np.ndarray:
        """Mean scores. A subset that is large, ill-conditioned or unconverged gets NaN, and is left to scikit-learn."""
        sizes = subsets.sum(1)
        widths = np.maximum(2 ** np.ceil(np.log2(sizes + 1)).astype(int), _LEAST_WIDTH)  # One place is the intercept's.
        scores = np.full(len(subsets), np.nan)
        for width in np.unique(widths[_pays(len(self.y), widths, self.logistic)]):
            alike = np.flatnonzero(widths == width)
            for batch in np.split(alike, range(_BATCH, len(alike), _BATCH)):
                chosen = padded(np.argsort(~subsets[batch], 1, kind="stable")[:, :width], _BATCH, width)
                with jax.enable_x64(True):
                    scores[batch] = np.asarray(_score(self, chosen, padded(sizes[batch], _BATCH)))[: len(batch)]
        return scores


def linear_scorer(
    estimator: Any, scoring: Any, X: Any, y: Any, folds: Sequence[tuple], weights: np.ndarray | None = None
) -> LinearScorer | None:
    """The batched form of this cross-validation, or None where there is none."""
    *before, model = [step for _, step in estimator.steps] if type(estimator) is Pipeline else [estimator]
    metric = _METRICS.get(type(model), {}).get(scoring) if isinstance(scoring, str | None) else None
    if metric is None or [type(step) for step in before] not in ([], [StandardScaler]):
        return None
    target, penalty = _target(model, y, folds), _penalty(model)
    if target is None or penalty is None or not all(map(_is_plain, [*before, model])):
        return None
    if not isinstance(X, np.ndarray) or has_text(X) or not np.isfinite(X).all():
        return None
    rows, logistic = padded_size(len(X), 128), type(model) is LogisticRegression
    if not _pays(rows, _LEAST_WIDTH, logistic) or len(folds) * len(X) > _MOST_FOLD_ROWS:
        return None
    columns = padded((X - X.mean(0, dtype=np.float64)).T, padded_size(X.shape[1], 64), rows)
    row_weights = padded(np.ones(len(X)) if weights is None else weights, rows)
    train, test = (
        row_weights * np.array([np.bincount(np.arange(len(X))[part], minlength=rows) for part in parts])
        for parts in zip(*folds, strict=True)
    )
    with jax.enable_x64(True):
        arrays = jax.device_put(
            (columns, padded(target, rows), train, test, np.float64(penalty), np.bool_(before != []))
        )
    return LinearScorer(*arrays, logistic, metric)  # type: ignore[call-arg]


def _pays(rows: int, width: Any, logistic: bool) -> Any:
    return rows * width**2 <= (_MOST_LOGISTIC_WORK if logistic else _MOST_WORK)


def _is_plain(step: Any) -> bool:
    known, defaults = _KNOWN, type(step)().get_params()
    if type(step) is LogisticRegression and step.max_iter >= defaults["max_iter"] and step.tol <= defaults["tol"]:
        known = known | {"max_iter", "tol"}
    return all(name in known or np.array_equal(value, defaults[name]) for name, value in step.get_params().items())


def _penalty(model: Any) -> float | None:
    """The weight of the squared coefficients."""
    # LogisticRegression has C up to scikit-learn 1.9, and from then on alpha, with a placeholder for C.
    inverse, direct = getattr(model, "C", None), getattr(model, "alpha", 0)
    if isinstance(inverse, int | float | np.number):
        return 1 / float(inverse) if inverse > 0 else None
    return float(direct) if isinstance(direct, int | float | np.number) and direct >= 0 else None


def _target(model: Any, y: Any, folds: Sequence[tuple]) -> np.ndarray | None:
    """One column of numbers, or of two classes that are both on each side of every fold."""
    if y is None or y.ndim != 1:
        return None
    if not is_classifier(model):
        return y - y.mean(dtype=np.float64) if y.dtype.kind in "biuf" else None
    classes, codes = np.unique(y, return_inverse=True)
    mixed = all(len(np.unique(codes[part])) == 2 for fold in folds for part in fold)
    return 2.0 * codes - 1 if len(classes) == 2 and mixed else None


@jax.jit
def _score(scorer: LinearScorer, chosen: Array, sizes: Array) -> Array:
    def cross_validate(index: Array, size: Array) -> Array:
        used = jnp.arange(len(index)) < size
        columns = jnp.where(used[:, None], scorer.columns[index], 0)

        def on_fold(fold: tuple[Array, Array]) -> Array:
            output, sound = _fit(scorer, columns, used, fold[0])
            return jnp.where(sound, scorer.metric(scorer.y, output, fold[1]), jnp.nan)

        return lax.map(on_fold, (scorer.train, scorer.test)).mean()

    return lax.map(lambda subset: lax.cond(subset[1] > 0, cross_validate, lambda *_: jnp.nan, *subset), (chosen, sizes))


def _fit(scorer: LinearScorer, columns: Array, used: Array, weights: Array) -> tuple[Array, Array]:
    """The fitted model's output on every row, and whether the fit can be trusted."""
    centred = columns - (columns @ weights / weights.sum())[:, None]
    variances = centred**2 @ weights / weights.sum()
    constant = variances <= 1e-20 * (columns**2 @ weights / weights.sum())
    # The solve is always in standard units, where it is best conditioned. Only the penalty depends on the scaler.
    variances = jnp.where(constant, 1, variances)
    design = jnp.where(constant[:, None], 0, centred / jnp.sqrt(variances)[:, None]).at[-1].set(1)
    penalties = jnp.where(constant, 1, scorer.penalty / jnp.where(scorer.standardise, 1, variances)).at[-1].set(0)

    def solve(curvatures: Array, pull: Array) -> tuple[Array, Array]:
        factor = jnp.linalg.cholesky((design * curvatures) @ design.T + jnp.diag(penalties))
        # Judged in the model's own units, where LinearRegression discards small singular values.
        pivots = jnp.diag(factor) ** 2 * jnp.where(scorer.standardise, 1, variances)
        live = used & ~constant
        sound = pivots.min(where=live, initial=jnp.inf) * _WORST_CONDITION > pivots.max(where=live, initial=0)
        return cho_solve((factor, True), pull), sound

    if scorer.logistic:
        coefficients, sound = _newton(solve, design, penalties, scorer.y, weights)
    else:
        coefficients, sound = solve(weights, design @ (weights * scorer.y))
    output = coefficients @ design
    return output, sound & jnp.isfinite(output).all()


def _newton(solve: Callable, design: Array, penalties: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    def step(carry: tuple) -> tuple:
        coefficients, _, _, steps = carry
        wrong = jax.nn.sigmoid(-y * (coefficients @ design))
        pull = design @ (weights * y * wrong) - penalties * coefficients
        change, sound = solve(weights * wrong * (1 - wrong), pull)
        return coefficients + change, abs(change).max() < 1e-4, sound, steps + 1

    start = jnp.zeros(len(design)), jnp.array(False), jnp.array(True), 0
    coefficients, converged, sound, _ = lax.while_loop(lambda c: ~c[1] & c[2] & (c[3] < _NEWTON_STEPS), step, start)
    return coefficients, converged & sound
