"""What the data say about each parameter near a fit, from the model's Jacobian there."""

from typing import NamedTuple

import numpy as np

from jaxswarm.applications.fitting.losses import SQUARES
from jaxswarm.applications.fitting.misfit import Misfit


class Uncertainty(NamedTuple):
    covariance: np.ndarray
    dof: int
    at_bound: np.ndarray
    unidentified: np.ndarray
    leverage: np.ndarray  # How much of its own error each observation's residual hides.


def assess(
    misfit: Misfit, which: int, point: np.ndarray, residuals: np.ndarray, slopes: np.ndarray, known_noise: bool
) -> Uncertainty:
    """A parameter that the others can make up for exactly has infinite variance. The rest keep their own."""
    parameters, used = misfit.model.parameters, misfit.precision[which] > 0
    widths, lengths = parameters.high - parameters.low, np.linalg.norm(slopes, axis=0)
    if not np.isfinite(lengths).all():
        nothing = np.zeros(len(point), bool)
        covariance = np.full((len(point), len(point)), np.nan)
        return Uncertainty(covariance, int(used.sum() - parameters.free.sum()), nothing, nothing, 0.0 * used)
    felt = parameters.free & (lengths * np.maximum(widths, abs(point)) > misfit.rounding[which])
    inverse, leverage, tangled, rank = _invert(slopes[:, felt] / lengths[felt], misfit.model.resolution)
    dof = int(used.sum()) - rank
    variance = 1.0 if known_noise else _noise_variance(misfit, which, residuals[used], dof)
    covariance = np.zeros((len(point), len(point)))
    covariance[np.ix_(felt, felt)] = variance * inverse / np.outer(lengths[felt], lengths[felt])
    lost = parameters.free & ~felt
    lost[felt] = tangled
    covariance[lost], covariance[:, lost] = np.nan, np.nan
    covariance[lost, lost] = np.inf
    vague = np.sqrt(np.diag(covariance)) > np.maximum(widths, abs(point))
    gaps = np.minimum(point - parameters.low, parameters.high - point)
    at_bound = parameters.free & ((gaps == 0) | (felt & (gaps * lengths <= misfit.rounding[which])))
    return Uncertainty(covariance, dof, at_bound, lost | vague, leverage)


def _invert(columns: np.ndarray, resolution: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """For unit columns J: the pseudo-inverse of J'J, the leverages, who takes part in the null space, and the rank."""
    left, singular, right = np.linalg.svd(columns, full_matrices=False)
    kept = singular > resolution
    inverse = (right[kept].T / singular[kept] ** 2) @ right[kept]
    tangled = np.linalg.norm(right[~kept], axis=0) > np.sqrt(resolution)
    return inverse, np.sum(left[:, kept] ** 2, axis=1), tangled, int(kept.sum())


def _noise_variance(misfit: Misfit, which: int, residuals: np.ndarray, dof: int) -> float:
    """RSS over the degrees of freedom, or Huber's counterpart of it for a robust loss."""
    if dof <= 0:
        return np.nan
    if misfit.loss is SQUARES:
        return float(residuals @ residuals) / dof
    scaled = residuals / misfit.scale[which]
    pulls, curvature = residuals * misfit.loss.weight(scaled), misfit.loss.curvature(scaled)
    if curvature.mean() <= 0:  # The scale is so small that nearly every observation counts as an outlier.
        return np.nan
    small_sample = 1 + (1 - dof / len(residuals)) * curvature.var() / curvature.mean() ** 2
    return float(small_sample**2 * (pulls @ pulls) / dof / curvature.mean() ** 2)


def tail(level: float) -> float:
    """The chance that lies beyond each end of an interval."""
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, but it is {level!r}.")
    return (1 - float(level)) / 2
