"""How far a model lies from each of several data sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxswarm.applications.fitting.data import Dataset
from jaxswarm.applications.fitting.losses import Loss
from jaxswarm.applications.fitting.model import ROOM, Model


@dataclass(frozen=True, eq=False)
class Misfit:
    """Each method takes rows of points or of residuals, and in `sets` the data set that each row belongs to."""

    model: Model
    y: np.ndarray  # (data sets, observations)
    precision: np.ndarray
    loss: Loss
    scale: np.ndarray  # The loss's scale, for each data set.

    @classmethod
    def of(cls, model: Model, datasets: Sequence[Dataset], loss: Loss, scale: float | None) -> "Misfit":
        y, precision = np.stack([d.y.ravel() for d in datasets]), np.stack([d.precision.ravel() for d in datasets])
        return cls(model, y, precision, loss, np.full(len(y), scale or 1.0))

    def residuals(self, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        return weighted(self.model.values(points, sets) - self.y[sets], self.precision[sets], np)

    def slopes(self, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        return weighted(self.model.slopes(points, sets), self.precision[sets, :, None], np)

    def costs(self, residuals: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The sum of the losses, or infinity where the model failed."""
        scale = self.scale[sets]
        costs = scale**2 * self.loss.value(residuals / scale[:, None], np).sum(axis=1)
        return np.where(np.isfinite(costs), costs, np.inf)

    @cached_property
    def rounding(self) -> np.ndarray:
        """For each data set, the length of a vector of residuals that rounding alone could explain."""
        return 1e-13 * np.linalg.norm(self.y * self.precision, axis=1)

    def batches(self, count: int) -> list[slice]:
        """Split `count` rows so that their Jacobians fit in memory."""
        rows = max(1, ROOM // (self.model.size * self.model.parameters.count))
        return [slice(first, first + rows) for first in range(0, count, rows)]


def weighted(errors: Any, precision: Any, xp: Any) -> Any:
    """An observation of weight zero counts for nothing, even where the model gives NaN for it."""
    return xp.where(precision > 0, errors * precision, 0)
