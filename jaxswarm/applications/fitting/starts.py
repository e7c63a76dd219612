"""Starting points for quick descents."""

import jax.numpy as jnp
import numpy as np

from jaxswarm.applications.fitting.descent import Points
from jaxswarm.applications.fitting.misfit import Misfit
from jaxswarm.applications.fitting.model import ROOM
from jaxswarm.applications.padding import padded

_DECADES = np.array([0, 0, 0, 1, 2, 3])  # Each parameter of a start is drawn on one of these scales.
_SETS_AT_ONCE = 128


def likely_starts(misfit: Misfit, sets: np.ndarray, count: int, choices: int, random: np.random.Generator) -> Points:
    """`count` independent starts for each data set.

    Where data sets share x and bounds, the curves of random points serve them all. Each start is then that one of
    its own few points whose curve is most like the data in shape.
    """
    model, owners = misfit.model, np.repeat(sets, count)
    shared = model.bounds.shared and model.stack.shared_x
    choices = max(1, min(choices, ROOM // (count * model.size))) if shared else 1
    shape = (count * choices, model.parameters.count)
    shares, decades = random.random(shape), random.choice(_DECADES, shape)
    if choices == 1:
        picks, bounds = np.tile(np.arange(count), len(sets)), model.bounds.of(owners)
        return Points.untried(bounds.scales(decades[picks]).at(shares[picks]), owners, bounds.scales(np.zeros(1)).knees)
    points = model.bounds.scales(decades).at(shares)
    picks = _most_alike(misfit, sets, model.values(points, np.zeros(len(points), int)), count)
    return Points.untried(points[picks.ravel()], owners, model.bounds.scales(np.zeros(1)).knees)


def _most_alike(misfit: Misfit, sets: np.ndarray, curves: np.ndarray, groups: int) -> np.ndarray:
    """For each data set, the row of the curve in each group that has the highest correlation with it."""
    shapes = _shapes(curves, np.isfinite(curves))
    handicaps = np.where(shapes.any(axis=1), np.sum(~np.isfinite(curves), axis=1), 1e30)  # Gaps, and flat curves.
    # JAX multiplies them, since the threads of NumPy's BLAS would spin on the cores that the model needs.
    columns, picks = jnp.asarray(np.vstack([shapes.T, -handicaps], dtype=np.float32)), []
    for part in np.split(sets, range(_SETS_AT_ONCE, len(sets), _SETS_AT_ONCE)):
        data = np.column_stack([_shapes(misfit.y[part], misfit.precision[part] > 0), np.ones(len(part))])
        likeness = np.asarray(jnp.matmul(padded(data.astype(np.float32), _SETS_AT_ONCE, len(columns)), columns))
        picks.append(likeness[: len(part)].reshape(len(part), groups, -1).argmax(axis=2))
    return np.concatenate(picks) + np.arange(groups) * (len(curves) // groups)


def _shapes(rows: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Each row less its mean and at unit length, or zero if it is flat."""
    rows = np.where(used, rows, 0)
    centred = (rows - rows.sum(axis=1, keepdims=True) / used.sum(axis=1, keepdims=True)) * used
    shapes = centred / np.sqrt(np.vecdot(centred, centred))[:, None]
    return np.where(np.isfinite(shapes), shapes, 0)
