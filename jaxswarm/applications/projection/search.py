"""The search for one direction."""

from collections.abc import Callable

import jax
import numpy as np

from jaxswarm.applications.padding import padded, padded_size
from jaxswarm.applications.projection.frames import promising, unit, whitening
from jaxswarm.applications.projection.method import Flocks
from jaxswarm.applications.stepping import begin, step_on_host

_FLOCKS = 16
# In each round fewer flocks fly, more tightly, from the best places so far: (flocks, first radius, last radius).
_ROUNDS = ((_FLOCKS, 1.0, 0.3), (4, 0.5, 0.05), (2, 0.1, 0.0005))
_ALIKE = 0.95  # The cosine above which two starts are the same.
_HELD = 1_000_000  # Projected values in memory at once.

Index = Callable[[np.ndarray], np.ndarray]


def rate(index: Index, rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The index of each direction, with minus infinity for a failure."""
    count = max(_HELD // len(rows), 1)
    values = np.concatenate([index(directions[at : at + count] @ rows.T) for at in range(0, len(directions), count)])
    return np.where(np.isfinite(values), values, -np.inf)


def best_direction(
    index: Index,
    rows: np.ndarray,
    axes: np.ndarray,
    inliers: np.ndarray,
    y: np.ndarray | None,
    iterations: int,
    random: np.random.RandomState,
) -> np.ndarray:
    """The unit vector with the highest index. `axes` are the user's own features, as directions to try."""
    white = whitening(rows, inliers)
    starts = unit(np.vstack([promising(rows @ white, inliers, y, random) @ white.T, axes]))
    starts = starts[starts.any(1)]
    starts = np.vstack([starts, -starts])
    heights = rate(index, rows, starts)
    if not np.isfinite(heights).any():
        raise ValueError(f"The index is NaN or infinite for all of the first {len(starts)} directions.")
    best = starts[heights.argmax()]
    if rows.shape[1] == 1:
        return best
    # Peaks are round in whitened coordinates if the index ignores scale, and in the user's own if it does not.
    scale_free = np.isclose(rate(index, rows, 4 * best[None])[0], heights.max(), rtol=1e-6, atol=0)
    frame = white if scale_free else np.eye(len(white))

    def depths(points: np.ndarray) -> np.ndarray:
        return -rate(index, rows, unit(points[:, : len(frame)] @ frame.T))

    with jax.enable_x64(True):
        found = _fly(depths, unit(np.linalg.solve(frame, starts.T).T), -heights, iterations, random)
    # A start such as one feature alone can be exactly right, which the change of coordinates would blur.
    finalists = np.stack([best, unit(frame @ found)])
    return finalists[rate(index, rows, finalists).argmax()]


def _fly(
    depths: Index, points: np.ndarray, values: np.ndarray, iterations: int, random: np.random.RandomState
) -> np.ndarray:
    dim = points.shape[1]
    width = padded_size(dim, 32)
    edge, points = padded(np.ones(dim), width), padded(points, len(points), width)
    for count, wide, narrow in _ROUNDS:
        chosen = _distinct(points, values, count)
        flocks, first = Flocks(wide, narrow), np.full(_FLOCKS, np.inf)
        first[: len(chosen)] = values[chosen]
        budget = iterations * flocks.particles * len(chosen)
        state = begin(flocks, random, (-edge, edge), budget, points[np.resize(chosen, _FLOCKS)], first)
        for _ in range(iterations):
            state = step_on_host(flocks, state, depths)
        points, values = np.asarray(state.best), np.asarray(state.scores.value)
    return points[values.argmin(), :dim]


def _distinct(points: np.ndarray, values: np.ndarray, count: int) -> list[int]:
    """The best points, passing over those near a better one for as long as there are others."""
    apart: list[int] = []
    near: list[int] = []
    for index in np.argsort(values, kind="stable")[: np.isfinite(values).sum()]:
        (near if np.any(np.abs(points[apart] @ points[index]) > _ALIKE) else apart).append(index)
        if len(apart) == count:
            break
    return (apart + near)[:count]
