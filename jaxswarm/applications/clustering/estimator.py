"""`SwarmKMeans`."""

import warnings
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax import Array, lax
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.cluster import kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxswarm.applications.clustering.descent import Rows, descend, inertia
from jaxswarm.applications.clustering.method import CentreSwarm, State
from jaxswarm.applications.padding import padded
from jaxswarm.applications.stepping import begin
from jaxswarm.core.protocol import step
from jaxswarm.core.pytree import whole_number

_PROGRESS = 1e-5  # A smaller share of the sum of squares does not renew the search's patience.
_FLOATS = [np.float64, np.float32]


class SwarmKMeans(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator):
    """k-means that searches for the lowest sum of squares, where `KMeans` keeps the best of a few local minima.

    Args:
        n_clusters: The number of centres.
        particles: How many sets of centres search together. Each starts from k-means++.
        max_iter: The most iterations. In one, every particle moves and then descends.
        patience: The search stops after this many iterations without progress. The default is 30, or 100 on up
            to 512 distinct rows, where iterations cost little.
        random_state: An int or a `RandomState` makes the result repeatable.

    Attributes:
        cluster_centers_: One row for each centre.
        labels_: The nearest centre of each row.
        inertia_: The weighted sum of squared distances to those centres.
        n_iter_: The iterations that were run.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        particles: int = 10,
        max_iter: int = 300,
        patience: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.particles = particles
        self.max_iter = max_iter
        self.patience = patience
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. A row of weight 2 counts exactly as two copies of it do, and `y` is ignored."""
        X = validate_data(self, X, dtype=_FLOATS)
        clusters = whole_number("n_clusters", self.n_clusters)
        if len(X) < clusters:
            raise ValueError(f"n_clusters={clusters} needs at least as many rows, but n_samples={len(X)}.")
        weights = _checked_weights(sample_weight, len(X))
        distinct, masses = _merge_copies(X, weights)
        limits = self._limits(len(distinct))
        if len(distinct) < clusters:
            message = f"X has only {len(distinct)} distinct rows, so some of the {clusters} clusters are empty."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if len(distinct) <= clusters:
            centres, self.n_iter_ = np.resize(distinct, (clusters, X.shape[1])), 1
        elif clusters == 1:
            centres, self.n_iter_ = np.average(distinct, 0, masses)[None], 1
        else:
            centres, self.n_iter_ = _search(distinct, masses, clusters, check_random_state(self.random_state), *limits)
        self.cluster_centers_ = centres.astype(X.dtype)
        self._n_features_out = clusters
        self.labels_, squares = self._assign(X)
        self.inertia_ = float(weights @ squares)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre of each row."""
        return self._assign(self._checked(X))[0]

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre."""
        X = self._checked(X)
        return cdist(X, self.cluster_centers_).astype(X.dtype, copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances to the nearest centres."""
        X = self._checked(X)
        return -float(_checked_weights(sample_weight, len(X)) @ self._assign(X)[1])

    def _limits(self, rows: int) -> tuple[int, int, int]:
        patience = (100 if rows <= 512 else 30) if self.patience is None else whole_number("patience", self.patience)
        return whole_number("particles", self.particles), whole_number("max_iter", self.max_iter), patience

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=_FLOATS, reset=False)

    def _assign(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, squares = np.empty(len(X), np.int32), np.empty(len(X))
        for block in gen_batches(len(X), 4096):
            distances = cdist(X[block], self.cluster_centers_, "sqeuclidean")
            labels[block], squares[block] = distances.argmin(1), distances.min(1)
        return labels, squares

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _checked_weights(given: Any, count: int) -> np.ndarray:
    if given is None:
        return np.ones(count)
    weights = check_array(given, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(f"sample_weight must have shape ({count},), one weight for each row, not {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must have no negative weight, and the weights must not all be zero.")
    return weights


def _merge_copies(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in sorted order, with their total weights, so that the order of rows cannot matter."""
    distinct, copy_of = np.unique(X[weights > 0], axis=0, return_inverse=True)
    return distinct.astype(np.float64, copy=False), np.bincount(copy_of.ravel(), weights[weights > 0])


def _search(
    values: np.ndarray,
    weights: np.ndarray,
    clusters: int,
    random: np.random.RandomState,
    particles: int,
    max_iter: int,
    patience: int,
) -> tuple[np.ndarray, int]:
    """The best centres found, and the number of iterations."""
    # Distances come from a matrix product, which loses digits far from the origin.
    origin = np.median(values, 0)
    unit = np.abs(values - origin).max()
    values, weights = (values - origin) / unit, weights / weights.max()
    starts = [
        kmeans_plusplus(values, clusters, sample_weight=weights, random_state=random)[0] for _ in range(particles)
    ]
    with jax.enable_x64(True):
        swarm = CentreSwarm(Rows.of(values, weights, clusters), particles)
        points = padded(np.stack(starts), particles, *swarm.rows.shape_of_centres).reshape(particles, -1)
        edge = np.ones(points.shape[1])
        state = begin(swarm, random, (-edge, edge), particles * max_iter, points, np.full(particles, np.inf))
        record, progressed, iteration = np.inf, 0, 0
        while iteration < min(max_iter, progressed + patience):
            state, iteration = _iterate(swarm, state), iteration + 1
            lowest = np.asarray(state.scores.value).min()
            if lowest < record * (1 - _PROGRESS):
                record, progressed = lowest, iteration
        centres = np.asarray(_settle(swarm.rows, state))
    return origin + unit * centres[:clusters, : values.shape[1]], iteration


@jax.jit
def _iterate(swarm: CentreSwarm, state: State) -> State:
    return step(swarm, state, lambda points: lax.map(partial(inertia, swarm.rows), points.reshape(state.best.shape)))


@jax.jit
def _settle(rows: Rows, state: State) -> Array:
    return descend(rows, state.best[state.scores.argbest()], 1000, 1e-13)
