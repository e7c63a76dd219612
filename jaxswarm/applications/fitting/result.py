"""What `fit` and `fit_many` return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import special

from jaxswarm.applications.fitting import display
from jaxswarm.applications.fitting.bootstrap import Bootstrap, resample
from jaxswarm.applications.fitting.data import Dataset, predictors
from jaxswarm.applications.fitting.model import as_array, on_device
from jaxswarm.applications.fitting.parameters import Parameters
from jaxswarm.applications.fitting.uncertainty import Uncertainty, tail


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model fitted to one data set. `params`, `stderr` and intervals have the structure of the space.

    Attributes:
        values: The parameters as one vector, in the order of `names`.
        fitted: The model's predictions, shaped like y.
        success: Whether the last descent converged. If not, `message` says why.
        loss: The name of the loss.
        loss_scale: The scale of a robust loss, as given or as estimated.
        descents: How many local descents the search made from independent starts.
        agreeing: How many of them ended as low as this fit.
        rival: Other parameters, far from these, that fit just as well, if the search met any.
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

    @property
    def message(self) -> str:
        return " ".join(display.troubles(self) + display.remarks(self))

    @property
    def frame(self) -> Any:
        """The parameters, their standard errors, 95% intervals and notes, as a pandas table."""
        import pandas as pd

        return pd.DataFrame(display.columns(self), pd.Index(self.names, name="parameter"))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The low and the high ends of confidence intervals, from the standard errors."""
        low, high = self.limits(level)
        return self.parameters.structured(low), self.parameters.structured(high)

    def limits(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """`interval` as two vectors, in the order of `names`."""
        quantile = special.ndtri(tail(level)) if self.absolute_sigma else special.stdtrit(self.dof, tail(level))
        return self.values + quantile * self.errors, self.values - quantile * self.errors

    def predict(self, x: Any) -> np.ndarray:
        """The fitted model at other inputs, in float64."""
        with jax.enable_x64(True):
            params = self.parameters.structured(jax.numpy.asarray(self.values))
            return np.array(as_array(self.model(params, on_device(predictors(x))), self.data.outputs))

    def bootstrap(self, resamples: int = 1000, *, kind: str = "residuals", seed: int = 0) -> Bootstrap:
        """Refit to resampled data, all in one batch that starts from this fit.

        Args:
            resamples: How many data sets to draw.
            kind: "residuals" deals the weighted residuals out again, a row at a time. "wild" flips their signs where
                they stand, which suits noise whose size varies in a way that the weights do not describe.
            seed: The same seed draws the same data sets.
        """
        return resample(self, resamples, kind, seed)

    def plot(self, axes: Any = None) -> Any:
        """Draw the data with the fit, above the residuals, and return those two Matplotlib axes."""
        from jaxswarm.applications.fitting.plot import plot

        return plot(self, axes)

    def summary(self) -> str:
        return display.of_fit(self).text()

    __repr__ = summary

    def _repr_html_(self) -> str:
        return display.of_fit(self).html()


class Fits(Sequence[Fit]):
    """One `Fit` for each data set. `params`, `stderr`, `rss` and `success` have the data sets on a leading axis."""

    def __init__(self, fits: Sequence[Fit], labels: Sequence[Any]) -> None:
        self._fits, self.labels = tuple(fits), tuple(labels)

    def __len__(self) -> int:
        return len(self._fits)

    def __getitem__(self, index: Any) -> Any:
        """By position, or by the name of a data set."""
        if isinstance(index, str) and index not in self.labels:
            raise KeyError(f"No data set is called {index!r}.")
        return self._fits[self.labels.index(index) if isinstance(index, str) else index]

    @property
    def params(self) -> Any:
        return self[0].parameters.structured(np.stack([fit.values for fit in self]))

    @property
    def stderr(self) -> Any:
        return self[0].parameters.structured(np.stack([fit.errors for fit in self]))

    @property
    def rss(self) -> np.ndarray:
        return np.array([fit.rss for fit in self])

    @property
    def success(self) -> np.ndarray:
        return np.array([fit.success for fit in self])

    @property
    def frame(self) -> Any:
        """A pandas table with a row for each data set."""
        import pandas as pd

        header = [*self[0].names, *(f"{name} stderr" for name in self[0].names), "rss", "success", "trouble"]
        rows = [[*fit.values, *fit.errors, fit.rss, fit.success, " ".join(display.troubles(fit))] for fit in self]
        return pd.DataFrame(rows, pd.Index(self.labels, name="data set", tupleize_cols=False), header)

    def __repr__(self) -> str:
        return repr(self.frame)

    def _repr_html_(self) -> str:
        return self.frame.to_html(max_rows=20, escape=True)
