"""The search for the best subset, which scores none twice."""

import itertools
import math
from collections.abc import Callable

import jax
import numpy as np

from jaxswarm.applications.padding import padded, padded_size
from jaxswarm.applications.selection.method import SubsetSwarm
from jaxswarm.applications.stepping import begin, step_on_host

_PARTICLES = 16
_SURVEYED_SIZES = (4, 13)
_SURVEY_SHARE = 0.25  # Of the budget.
_WHITTLING_SHARE = 0.08
_MOST_REPEATS = 30  # Proposals for each subset of the budget. A swarm that proposes more has converged.


class Ledger:
    """Every subset scored so far. `score` gives each row of flags a score, which is NaN for a failure."""

    def __init__(self, score: Callable[[np.ndarray], np.ndarray], features: int, budget: int, cost: float) -> None:
        self.score, self.features, self.budget, self.cost = score, features, budget, cost
        self.scores: dict[bytes, float] = {}

    @property
    def subsets(self) -> np.ndarray:
        return self._unpack(list(self.scores))

    def values(self, subsets: np.ndarray) -> np.ndarray:
        """What the search minimises. New subsets are scored while the budget lasts, and are NaN after that."""
        keys = [row.tobytes() for row in np.packbits(subsets[:, : self.features], axis=1)]
        new = [key for key in dict.fromkeys(keys) if key not in self.scores][: self.budget - len(self.scores)]
        if new:
            self.scores.update(zip(new, self.score(self._unpack(new)), strict=True))
        return self.cost * subsets.sum(1) - np.array([self.scores.get(key, np.nan) for key in keys])

    def score_of(self, subset: np.ndarray) -> float:
        return self.scores[np.packbits(subset).tobytes()]

    def ranked(self) -> np.ndarray:
        """All subsets, from the best to the failures."""
        subsets = self.subsets
        return subsets[np.argsort(self.values(subsets), kind="stable")]

    def best(self, size: int | None) -> np.ndarray | None:
        """The best subset of that size, the smallest of any that tie. None if they all failed."""
        subsets = self.subsets
        values, sizes = self.values(subsets), subsets.sum(1)
        allowed = np.isfinite(values) & (sizes == (size or sizes))
        if not allowed.any():
            return None
        lowest = values[allowed].min()
        # The same fold scores in another order can differ in their last digit.
        tied = np.flatnonzero(allowed & (values <= lowest + 1e-13 * abs(lowest)))
        return subsets[tied[sizes[tied].argmin()]]

    def _unpack(self, keys: list[bytes]) -> np.ndarray:
        packed = np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), -(-self.features // 8))
        return np.unpackbits(packed, axis=1, count=self.features).astype(bool)


def search(ledger: Ledger, size: int | None, random: np.random.RandomState) -> None:
    """Fill the ledger: with every subset if the budget allows, and else by a survey and then a swarm."""
    features = ledger.features
    sizes = range(1, features + 1) if size is None else [size]
    if (2**features - 1 if size is None else math.comb(features, size)) > ledger.budget:
        worth = _survey(ledger, random)
        _whittle(ledger, random)
        with jax.enable_x64(True):
            return _fly(ledger, size, worth, random)
    for count in sizes:
        chosen = np.array(list(itertools.combinations(range(features), count)))
        subsets = np.zeros((len(chosen), features), bool)
        np.put_along_axis(subsets, chosen, True, axis=1)
        ledger.values(subsets)


def _survey(ledger: Ledger, random: np.random.RandomState) -> np.ndarray:
    """Score small random subsets, and return by how much each feature's presence raises their mean.

    Features that only matter together give no slope to climb. A subset of 10 tries 45 pairs and 120 triples at once.
    """
    sizes = np.minimum(random.randint(*_SURVEYED_SIZES, int(_SURVEY_SHARE * ledger.budget)), (ledger.features + 1) // 2)
    subsets = _drawn(np.ones((len(sizes), ledger.features), bool), sizes, random)
    values = ledger.values(subsets)
    subsets, values = subsets[np.isfinite(values)], values[np.isfinite(values)]
    return (values.sum() / max(len(values), 1) - values) @ subsets / (subsets.sum(0) + 1)


def _whittle(ledger: Ledger, random: np.random.RandomState) -> None:
    """Score parts of the best subsets. A real effect grows as the idle features go, and a lucky score fades."""
    for _ in range(int(_WHITTLING_SHARE * ledger.budget / _PARTICLES)):
        leaders = ledger.ranked()[:_PARTICLES]
        parents = leaders[(len(leaders) * random.rand(_PARTICLES) ** 2).astype(int)]
        sizes = parents.sum(1) * random.uniform(0.6, 0.9, _PARTICLES)
        ledger.values(_drawn(parents, np.maximum(sizes.astype(int), 1), random))


def _fly(ledger: Ledger, size: int | None, worth: np.ndarray, random: np.random.RandomState) -> None:
    features, width = ledger.features, padded_size(ledger.features, 64)
    sizes = np.geomspace(features, 2, _PARTICLES).round().astype(int) if size is None else np.full(_PARTICLES, size)
    subsets = _drawn(np.ones((_PARTICLES, features), bool), sizes, random)
    leaders = ledger.ranked()[: _PARTICLES // 4]
    subsets[3::4][: len(leaders)] = leaders
    # A leader of the wrong size counts as unscored, and takes the right size in its first move.
    values = np.where(subsets.sum(1) == (size or subsets.sum(1)), ledger.values(subsets), np.inf)
    swarm = SubsetSwarm(size or 1, size or features, padded(worth, width))
    limits = np.zeros(width), padded(np.ones(features), width)
    state = begin(swarm, random, limits, ledger.budget, padded(subsets, _PARTICLES, width), values)
    for _ in range(math.ceil(_MOST_REPEATS * ledger.budget / _PARTICLES)):
        if len(ledger.scores) == ledger.budget:
            break
        state = step_on_host(swarm, state, ledger.values)


def _drawn(among: np.ndarray, sizes: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """A random part of each row of flags."""
    subsets = np.zeros_like(among)
    for subset, flags, size in zip(subsets, among, sizes, strict=True):
        subset[random.permutation(np.flatnonzero(flags))[:size]] = True
    return subsets
