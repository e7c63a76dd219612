"""The parameters as one named vector in the user's units, and the scales on which it is searched."""

from typing import Any

import jax
import numpy as np

from jaxswarm.problems.space import Space

MAX_PARAMETERS = 200

# Bounds say little about a parameter's size, so searches differ in how many decades below the far bound they resolve.
_DECADES = np.array([3, 0, 2, 16, 4, 1, 2, 7])


class Parameters:
    """The vector is in the order in which the user wrote the space."""

    def __init__(self, space: Any) -> None:
        self.space = Space(space, np.float64)
        slots, self.count = self.space.slots, self.space.dim
        if self.count > MAX_PARAMETERS:
            raise ValueError(f"The space holds {self.count:,} parameters, but fit takes at most {MAX_PARAMETERS}.")
        for slot in slots:
            if slot.whole:
                raise ValueError(
                    f"fit estimates real numbers, but {slot.name} in the space is an Int or a Choice. "
                    "Fit once for each of its values, or use js.minimize."
                )
        pieces = np.split(np.arange(self.count), np.cumsum([slot.size for slot in slots])[:-1])
        places = self.space.assemble([piece.reshape(slot.shape) for piece, slot in zip(pieces, slots, strict=True)])
        named = _named(places, "")
        self.names = tuple(name for name, _ in named)
        self._order = np.array([place for _, place in named])
        self._places = [np.argsort(self._order)[piece] for piece in pieces]
        self.low, self.high = (limit[self._order] for limit in self.space.limits[:2])
        self.free = self.low < self.high
        self._log = np.concatenate([np.full(slot.size, slot.log) for slot in slots])[self._order]

    def structured(self, vectors: Any) -> Any:
        """The user's structure, with any leading axes kept."""
        values = [
            vectors[..., places[0] : places[-1] + 1].reshape(vectors.shape[:-1] + slot.shape)
            for places, slot in zip(self._places, self.space.slots, strict=True)
        ]
        return self.space.assemble([v[()] if isinstance(v, np.ndarray) else v for v in values])

    def guesses(self, x0: Any) -> np.ndarray:
        """One row for each of the user's guesses."""
        if x0 is None:
            return np.empty((0, self.count))
        values = self.space.values(np.asarray(self.space.encode(x0)), np)
        return np.concatenate([value.reshape(len(value), -1) for value in values], axis=1)[:, self._order]

    def knees(self, index: np.ndarray) -> np.ndarray:
        """The scales of the searches with these numbers, as rows.

        A search moves evenly in asinh(value / knee), which is linear below the knee and logarithmic above it. One
        formula thus serves wide boxes of either sign and boxes that hold zero.
        """
        one_sign = np.sign(self.low) * np.sign(self.high) > 0
        logarithmic = np.where(one_sign, np.minimum(abs(self.low), abs(self.high)) / 10, 0)
        knees = np.maximum(self.linear * 10.0 ** -_DECADES[index % len(_DECADES), None], logarithmic)
        return np.where(self._log, np.maximum(logarithmic, self.linear * 1e-290), knees)

    @property
    def linear(self) -> np.ndarray:
        """The knee under which the whole box is close to linear."""
        far = np.maximum(abs(self.low), abs(self.high))
        return np.where(far > 0, far, 1)

    def at(self, shares: Any, knees: Any) -> Any:
        """The values that lie these shares of the way from the low bounds to the high ones."""
        xp: Any = np if isinstance(shares, np.ndarray) else jax.numpy
        first, last = xp.arcsinh(self.low / knees), xp.arcsinh(self.high / knees)
        return xp.clip(knees * xp.sinh(first + shares * (last - first)), self.low, self.high)


def _named(places: Any, prefix: str) -> list[tuple[str, int]]:
    """The name and the place of each number in a pytree of places. Dicts keep their order."""
    if isinstance(places, np.ndarray | np.integer):
        ends = [f"[{', '.join(map(str, index))}]" if index else "" for index in np.ndindex(places.shape)]
        return [((prefix or "p") + end, int(place)) for end, place in zip(ends, places.flat, strict=True)]
    if isinstance(places, dict):
        children = [(f".{key}", child) for key, child in places.items()]
    else:
        pairs = jax.tree.leaves_with_path(places, is_leaf=lambda node: node is not places)
        children = [(jax.tree_util.keystr(path), child) for path, child in pairs if child is not None]
    names = [prefix + key if prefix else key[1:] if key[0] == "." else "p" + key for key, _ in children]
    return [entry for name, (_, child) in zip(names, children, strict=True) for entry in _named(child, name)]
