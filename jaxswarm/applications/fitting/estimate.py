"""The numbers of one fit, from which its tables, plots and bootstrap are made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import special

from jaxswarm.applications.fitting.data import Dataset, predictors
from jaxswarm.applications.fitting.model import prediction_of
from jaxswarm.applications.fitting.parameters import Parameters
from jaxswarm.applications.fitting.uncertainty import Uncertainty, tail


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The numbers of a fit. `params`, `stderr` and intervals have the structure of the space.

    Attributes:
        values: The parameters as one vector, in the order of `names`.
        fitted: The model's predictions, shaped like y.
        success: Whether the last descent converged. If not, `message` says why.
        loss: The name of the loss.
        loss_scale: The scale of a robust loss, as given or as estimated.
        descents: How many local descents the search made from independent starts.
        agreeing: How many of them ended as low as this fit.
        rival: Other parameters, far from these, that fit just as well, if the search met any.
        dtype: The precision in which the model runs.
    """

    model: Callable[..., Any]
    data: Dataset
    parameters: Parameters
    values: np.ndarray
    fitted: np.ndarray
    uncertainty: Uncertainty
    success: bool
    loss: str
    loss_scale: float | None
    absolute_sigma: bool
    descents: int
    agreeing: int
    rival: Any
    dtype: type = np.float64

    @property
    def params(self) -> Any:
        return self.parameters.structured(self.values.copy())

    @property
    def stderr(self) -> Any:
        """Zero for a fixed parameter, and infinite for one that the data say nothing about."""
        return self.parameters.structured(self.errors)

    @property
    def errors(self) -> np.ndarray:
        """The standard errors as one vector, in the order of `names`."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def names(self) -> tuple[str, ...]:
        return self.parameters.names

    @property
    def covariance(self) -> np.ndarray:
        return self.uncertainty.covariance

    @property
    def residuals(self) -> np.ndarray:
        """y minus the fitted values, with no weights."""
        return self.data.y - self.fitted

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares, under any loss."""
        return float(np.sum((self.residuals * self.data.precision) ** 2, where=self.data.precision > 0))

    @property
    def dof(self) -> int:
        """Observations, less the number of directions in which the data determine the parameters."""
        return self.uncertainty.dof

    @property
    def at_bound(self) -> tuple[str, ...]:
        """The names of the parameters that lie on a bound."""
        return tuple(self.names[index] for index in np.flatnonzero(self.uncertainty.at_bound))

    @property
    def unidentified(self) -> tuple[str, ...]:
        """The names of the parameters that the data do not determine."""
        return tuple(self.names[index] for index in np.flatnonzero(self.uncertainty.unidentified))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The low and the high ends of confidence intervals, from the standard errors."""
        low, high = self.limits(level)
        return self.parameters.structured(low), self.parameters.structured(high)

    def limits(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """`interval` as two vectors, in the order of `names`."""
        quantile = special.ndtri(tail(level)) if self.absolute_sigma else special.stdtrit(self.dof, tail(level))
        return self.values + quantile * self.errors, self.values - quantile * self.errors

    def predict(self, x: Any) -> np.ndarray:
        """The fitted model at other inputs."""
        with jax.enable_x64(True):
            point, outputs = jax.numpy.asarray(self.values), self.data.outputs
            return np.array(prediction_of(self.model, self.parameters, point, predictors(x), outputs, self.dtype))
