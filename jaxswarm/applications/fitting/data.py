"""Checked observations: float64 arrays with no gaps, whose lengths agree."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

_LARGEST = 1e140  # Beyond this, or below its inverse, float64 cannot hold the squares of residuals.


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str  # What to call y in a message.
    x: Any  # None, an array or a dict of arrays.
    y: np.ndarray
    precision: np.ndarray  # What each residual is multiplied by: 1 / sigma, or the root of its weight.
    outputs: tuple  # The names of y's columns, if it had any.
    labels: tuple[str, str]  # What to call x and y in a plot.

    @property
    def count(self) -> int:
        """How many observations take part in the fit."""
        return int(np.count_nonzero(self.precision))

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Values that are laid out like y, as (rows, outputs)."""
        values = values.reshape(self.y.shape)
        lengths = [max(column.shape) for column in _columns("x", self.x).values() if column.ndim]
        if values.ndim == 2 and self.y.shape[0] not in lengths and self.y.shape[1] in lengths:
            return values.T
        on_a_grid = any(column.shape == values.shape for column in _columns("x", self.x).values())
        return values.reshape(-1, 1) if on_a_grid and not self.outputs else values.reshape(len(values), -1)


def dataset(x: Any, y: Any, weights: Any, sigma: Any, suffix: str = "") -> Dataset:
    """Check one data set. `suffix` tells it from others in a message."""
    inputs, observed = predictors(x), _numbers("y" + suffix, y)
    outputs = tuple(observed) if isinstance(observed, dict) else ()
    values = _side_by_side("y" + suffix, observed)
    if not values.ndim or not values.size:
        raise ValueError(f"y{suffix} must hold a sequence of observations, but its shape is {values.shape}.")
    for name, column in _columns("x", inputs).items():
        if column.ndim and max(column.shape) not in values.shape and len(column) != len(values):
            raise ValueError(
                f"{name} and y{suffix} have unequal lengths: {name} has {_extent(column)} and y{suffix} has "
                f"{_extent(values)}. Give one x for each observation."
            )
    precision = _precision(weights, sigma, values, outputs, suffix)
    _require_squarable("y" + suffix, values * precision)
    return Dataset("y" + suffix, inputs, values, precision, outputs, (_label(x, "x"), _label(y, "y")))


def split(x: Any, y: Any, weights: Any, sigma: Any, shared_x: bool) -> tuple[list[Any], list[Dataset]]:
    """The names of several data sets, and each of them checked."""
    sets = _parts("y", y)
    depth = _depth(next(iter(sets.values())))

    def each(name: str, given: Any, own: bool) -> list[Any]:
        parts = _parts(name, given) if own else dict.fromkeys(sets, given)
        if len(parts) != len(sets):
            raise ValueError(f"y has {len(sets)} data sets, but {name} has {len(parts)}.")
        if has_columns(given) and has_columns(y) and set(parts) != set(sets):
            raise ValueError(
                f"{name} and y must name the same data sets, but {set(parts) ^ set(sets)} are in just one."
            )
        return [parts[label] for label in sets] if set(parts) == set(sets) else list(parts.values())

    inputs = each("x", x, not shared_x)
    shares, spreads = (each(name, v, _depth(v) > depth) for name, v in [("weights", weights), ("sigma", sigma)])
    rows = zip(inputs, sets.values(), shares, spreads, sets, strict=True)
    datasets = [dataset(x, y, weights, sigma, f"[{label!r}]") for x, y, weights, sigma, label in rows]
    return list(sets), [replace(data, x=datasets[0].x) for data in datasets] if shared_x else datasets


def _parts(name: str, given: Any) -> dict[Any, Any]:
    if not _depth(given) or not len(given):
        raise ValueError(f"{name} must hold one entry for each data set, but it is {given!r}.")
    return dict(given.items() if has_columns(given) else enumerate(given))


def _depth(given: Any) -> int:
    """How many containers and axes lie around the first number."""
    if isinstance(given, Mapping | list | tuple):
        return 1 + _depth(next(iter(given.values() if isinstance(given, Mapping) else given), None))
    return np.ndim(given)


def predictors(x: Any) -> Any:
    return None if x is None else _numbers("x", x)


def has_columns(given: Any) -> bool:
    return isinstance(given, Mapping) or hasattr(given, "columns")


def _numbers(name: str, given: Any) -> Any:
    if has_columns(given):
        return {key: _array(f"{name}[{key!r}]", given[key]) for key in getattr(given, "columns", given)}
    column = _label(given, name)
    return _array(name if column == name or repr(column) in name else f"{name} (column {column!r})", given)


def _array(name: str, given: Any) -> np.ndarray:
    """A copy, so that a later change to the user's array cannot reach the result."""
    if isinstance(given, list | tuple):
        lengths = sorted({len(item) for item in given if isinstance(item, list | tuple) or np.ndim(item)})
        if len(lengths) > 1:
            raise ValueError(f"The parts of {name} have unequal lengths, from {lengths[0]} to {lengths[-1]}.")
    try:
        # As an array, pandas' dates with a time zone are mere objects.
        if np.asarray(given).dtype.kind in "cmM" or hasattr(getattr(given, "dtype", None), "tz"):
            raise TypeError("Split complex numbers in two, and turn dates into elapsed time.")
        given = given.to_numpy(na_value=np.nan, dtype=float) if hasattr(given, "isna") else given
        array = np.array(np.ma.filled(np.ma.asarray(given, np.float64), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers. {error}") from None
    _require(name, ~np.isnan(array), "missing", "Drop those rows or fill them in.")
    _require(name, np.isfinite(array), "infinite", "Drop those rows.")
    return array


def _require(name: str, holds: np.ndarray, fault: str, advice: str) -> None:
    if not holds.all():
        count, first = int(np.sum(~holds)), ", ".join(map(str, np.argwhere(~np.atleast_1d(holds))[0]))
        where = f"value, at position {first}" if count == 1 else f"values, the first at position {first}"
        raise ValueError(f"{name} has {count} {fault} {where}. {advice}")


def _require_squarable(name: str, weighted: np.ndarray) -> None:
    largest = abs(weighted).max()
    if largest and not 1 / _LARGEST < largest < _LARGEST:
        raise ValueError(
            f"{name}, with its weights, is of size {largest:.0e}, whose square is out of range. Rescale it."
        )


def _side_by_side(name: str, values: Any) -> np.ndarray:
    if not isinstance(values, dict):
        return values
    if len({column.shape for column in values.values()}) != 1:
        found = ", ".join(f"{key!r} has {_extent(column)}" for key, column in values.items()) or "it has none"
        raise ValueError(f"The columns of {name} must be of one length, but {found}.")
    return np.stack(list(values.values()), axis=-1)


def _precision(weights: Any, sigma: Any, y: np.ndarray, outputs: tuple, suffix: str) -> np.ndarray:
    if weights is not None and sigma is not None:
        raise ValueError("Give weights or sigma, not both: a weight is 1 / sigma**2.")
    if sigma is not None:
        spread = _shaped_like(y, outputs, "sigma" + suffix, sigma)
        _require("sigma" + suffix, spread > 0, "zero or negative", "A standard deviation must be positive.")
        return 1 / spread
    shares = _shaped_like(y, outputs, "weights" + suffix, 1 if weights is None else weights)
    _require("weights" + suffix, shares >= 0, "negative", "A weight must be zero or more.")
    return np.sqrt(shares)


def _shaped_like(y: np.ndarray, outputs: tuple, name: str, given: Any) -> np.ndarray:
    """Spread one number, or one for each row, output or observation, over the shape of y."""
    values = _numbers(name, given)
    if isinstance(values, dict) and set(values) == set(outputs):
        values = {key: values[key] for key in outputs}
    values = _side_by_side(name, values)
    if values.ndim == 1 and y.ndim == 2 and len(values) == len(y) > 1:
        if y.shape[0] == y.shape[1]:
            raise ValueError(f"{name} could be for the rows or the columns of y. Give it the shape of y, {y.shape}.")
        values = values[:, None]
    if values.shape not in ((), y.shape) and values.size == 1 and y.ndim == 1:
        raise ValueError(f"{name} and y have unequal lengths: {name} has 1 value and y has {_extent(y)}.")
    try:
        return np.broadcast_to(values, y.shape)
    except ValueError:
        raise ValueError(
            f"{name} and y have unequal lengths: {name} has {_extent(values)} and y has {_extent(y)}."
        ) from None


def _columns(name: str, values: Any) -> dict[str, np.ndarray]:
    if isinstance(values, dict):
        return {f"{name}[{key!r}]": column for key, column in values.items()}
    return {} if values is None else {name: values}


def _extent(array: np.ndarray) -> str:
    return f"{len(array)} values" if array.ndim == 1 else f"shape {array.shape}"


def _label(given: Any, otherwise: str) -> str:
    name = None if has_columns(given) else getattr(given, "name", None)
    return name if isinstance(name, str) else otherwise
