"""Which group gets the next generation."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.core.pytree import pytree
from jaxswarm.core.scores import Scores

_FAIR = 4  # One generation in so many goes to the group that has waited longest,
_CLEAR = 1e3  # if its spread is this far above rounding. Noise would end its run while others keep the value high.
_HOPELESS = 0.01  # A restart ends when the spread of its values is below this share of its gap to the best point.
_OUTDATING = 100  # A neighbour's gain of so many times a window's spread calls for a new survey.


@pytree
class Runs:
    """How each group's run is going, (groups,). All values are differences, which the other groups leave alone."""

    spread: Array  # Of its last values: about what a generation gains.
    lag: Array  # How far its best median lies above the best point.
    stale: Array  # Generations since that median.
    visited: Array  # The clock at its last generation, or 0 before its first.
    over: Array
    unsurveyed: Array
    exact: Array  # Whether its survey has shown a convex quadratic.

    @staticmethod
    def fresh(wanted: Array, unsurveyed: Array, dtype: Any) -> "Runs":
        unknown, zeros = jnp.full(wanted.shape, jnp.inf, dtype), jnp.zeros(wanted.shape, jnp.int32)
        return Runs(unknown, unknown, zeros, zeros, ~wanted, unsurveyed, zeros > 0)

    def restarted(self, blocks: Array) -> "Runs":
        """A quadratic has no other basin."""
        fresh = Runs.fresh(blocks & ~self.exact, jnp.zeros_like(blocks), self.spread.dtype)
        return replace(fresh, exact=self.exact)

    def of(self, group: Array) -> "Runs":
        return jax.tree.map(lambda array: array[group], self)

    def with_run(self, group: Array, run: "Runs") -> "Runs":
        return jax.tree.map(lambda array, new: array.at[group].set(new), self, run)

    def after(self, scores: Scores, ranks: Array, before: Array, clock: Array, restarted: Array) -> "Runs":
        """One group's run after a generation. `before` is the best value up to then."""
        values, finite = scores.value, (~scores.failed).sum()
        best, median, worst = (jnp.where(ranks == rank, values, 0).sum() for rank in (0, finite // 2, finite - 1))
        spread = jnp.where(median > best, median, worst) - best
        fading = jnp.where(jnp.isfinite(self.spread), self.spread / 4, 0)  # One flat generation must not end a run.
        hidden = _rounding(before) / 2  # So much may show once other groups have lowered the value.
        spread = jnp.where(finite > 1, jnp.maximum(jnp.maximum(spread, fading), hidden), self.spread)
        lag = median - before + 4 * _rounding(before)  # Or one taken while the value was high might never be beaten.
        better = lag < self.lag
        lag = jnp.where(better, lag, self.lag) + jnp.where(best < before, before - best, 0)
        hopeless = restarted & (finite > 1) & (spread < _HOPELESS * (best - before))
        stale = jnp.where(better, 0, self.stale + 1)
        return replace(self, spread=spread, lag=lag, stale=stale, visited=clock, over=hopeless)

    def surveyed(self, complete: Array, exact: Array) -> "Runs":
        """One group's run after a batch of its survey, which leads to a distribution of unknown spread."""
        return replace(self, spread=jnp.full_like(self.spread, jnp.inf), unsurveyed=~complete, exact=exact)

    def woken(self, windows: Array, gain: Array) -> "Runs":
        """These share variables with a window that has gained so much, and may now gain as much themselves."""
        windows = jnp.where(gain > 0, windows, len(self.over))
        outdated = self.exact[windows] & (gain > _OUTDATING * self.spread[windows])
        return replace(
            self,
            spread=self.spread.at[windows].max(gain, mode="drop"),
            lag=self.lag.at[windows].set(jnp.inf, mode="drop"),
            unsurveyed=self.unsurveyed.at[windows].max(outdated, mode="drop"),
        )

    def next(self, value: Array, clock: Array) -> tuple[Array, Array]:
        """Mostly the group that gains most, and whether any can still tell its points apart at this value."""
        spread, rounding = jnp.where(self.over, 0, self.spread), _rounding(value)
        clear = spread > _CLEAR * rounding
        waiting = jnp.argmin(jnp.where(clear, self.visited, clock + 1))
        group = jnp.where((clock % _FAIR == 0) & clear.any(), waiting, jnp.argmax(spread))
        return group.astype(jnp.int32), spread.max() > rounding


def _rounding(value: Array) -> Array:
    return jnp.where(jnp.isfinite(value), 2 * jnp.finfo(value.dtype).eps * jnp.abs(value), 0)
