"""From first points to the best fit: rounds of descents, which go on for as long as the answer is in doubt."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxswarm.applications.fitting.descent import Points, descend, finish, join, take
from jaxswarm.applications.fitting.misfit import Misfit

_FRESH, _HOPS, _LEADERS = 16, 48, 4  # In each round: random starts, variations on the leaders, and the leaders.
_PATIENCE, _MOST_ROUNDS = 12, 40  # Rounds that bring nothing better, and rounds in all.
_WITNESSES = 24  # Independent descents that must agree for the search to end sooner.
_SAME_COST = 1e-6
_NORMAL_MEDIAN = 0.6745  # Of the absolute value of a standard normal variable.


class Outcome(NamedTuple):
    best: Points  # One row for each data set.
    ends: Points  # Where each independent descent ended. Hops lean on a leader, so they are no evidence for it.


def search(misfit: Misfit, starts: Points, random: np.random.Generator) -> Outcome:
    """The best fit to each data set that `starts` has a row for."""
    sets = np.unique(starts.sets)
    ends = _explore(misfit, join(starts, _fresh(misfit, sets, random)))
    leaders = _leaders(misfit, ends, _LEADERS)
    quiet = np.zeros(len(sets), int)
    for _ in range(_MOST_ROUNDS):
        best = _leaders(misfit, leaders, 1)
        going = sets[(quiet < _PATIENCE) & ~_confirmed(misfit, best, ends)]
        if not len(going):
            break
        own, fresh = take(leaders, np.isin(leaders.sets, going)), _fresh(misfit, going, random)
        found = _explore(misfit, join(fresh, _hops(misfit, own, random), take(own, ~own.converged)))
        ends = join(ends, take(found, slice(len(fresh.sets))))
        leaders = _leaders(misfit, join(found, leaders), _LEADERS)
        improved = ~ties(misfit, best.costs, _leaders(misfit, leaders, 1).costs, sets, 1e-4)
        quiet = np.where(improved, 0, quiet + 1)
    return Outcome(_leaders(misfit, finish(misfit, leaders), 1), ends)


def search_with_unknown_scale(misfit: Misfit, starts: Points, random: np.random.Generator) -> tuple[Misfit, Outcome]:
    """Estimate a robust loss's scale along with the fit, each from the other in turn."""
    rows = misfit.batches(len(starts.sets))
    scales = np.concatenate([_scales(misfit, take(starts, part)) for part in rows])
    closest = _leaders(misfit, starts._replace(costs=scales), 1)
    misfit, best = _settle_scale(misfit, closest)
    for _ in range(3):
        used, outcome = misfit.scale, search(misfit, join(starts, best), random)
        misfit, best = _settle_scale(misfit, outcome.best)
        if np.all(misfit.scale > used / 2):  # Under a scale that was far too large, outliers chose the valley.
            break
    return misfit, Outcome(finish(misfit, best), _explore(misfit, outcome.ends))


def ties(
    misfit: Misfit, costs: np.ndarray, least: np.ndarray, sets: np.ndarray, share: float = _SAME_COST
) -> np.ndarray:
    """Whether each cost is as good as the least."""
    return costs <= least * (1 + share) + misfit.rounding[sets] ** 2


def _explore(misfit: Misfit, starts: Points) -> Points:
    return descend(misfit, starts, 1e-7, 60)


def _leaders(misfit: Misfit, points: Points, count: int) -> Points:
    """The best points of each data set that differ in cost, sorted by data set and then by cost."""
    points = take(points, np.lexsort((points.costs, points.sets)))
    repeats = (np.diff(points.sets) == 0) & ties(misfit, points.costs[1:], points.costs[:-1], points.sets[1:], 1e-4)
    points = take(points, np.concatenate([[True], ~repeats]))
    return take(points, np.arange(len(points.sets)) - np.searchsorted(points.sets, points.sets) < count)


def _confirmed(misfit: Misfit, best: Points, ends: Points) -> np.ndarray:
    """Whether enough descents agree on each best fit.

    A bound gathers descents from many valleys, so it needs more. A plateau gathers nearly all, and proves nothing.
    """
    place = np.searchsorted(best.sets, ends.sets)
    witnesses = np.bincount(place, ties(misfit, ends.costs, best.costs[place], ends.sets))
    needed = _WITNESSES * np.where(_on_bound(misfit, best).any(axis=1), 3, 1)
    return (witnesses >= needed) & best.converged & ~_idle(misfit, best).any(axis=1)


def _on_bound(misfit: Misfit, points: Points) -> np.ndarray:
    parameters = misfit.model.parameters
    return parameters.free & ((points.values == parameters.low) | (points.values == parameters.high))


def _idle(misfit: Misfit, points: Points) -> np.ndarray:
    """Which parameters have next to no effect, as those of a peak that has missed the data."""
    parameters = misfit.model.parameters
    effects = [
        np.linalg.norm(misfit.slopes(points.values[rows], points.sets[rows]), axis=1)
        for rows in misfit.batches(len(points.sets))
    ]
    reach = np.concatenate(effects) * (parameters.high - parameters.low)
    return parameters.free & ~(reach > 0.1 * np.sqrt(points.costs)[:, None])


def _fresh(misfit: Misfit, sets: np.ndarray, random: np.random.Generator, count: int = _FRESH) -> Points:
    parameters = misfit.model.parameters
    knees = parameters.knees(np.arange(len(sets) * count))
    return Points.untried(parameters.at(random.random(knees.shape), knees), np.repeat(sets, count), knees)


def _hops(misfit: Misfit, leaders: Points, random: np.random.Generator) -> Points:
    """Variations on the leaders. A fit with several terms often has all but one of them right."""
    parameters = misfit.model.parameters
    sets, first, counts = np.unique(leaders.sets, return_index=True, return_counts=True)
    fresh = _fresh(misfit, sets, random, _HOPS)
    rows = len(fresh.sets)
    parents = np.repeat(first, _HOPS) + (np.repeat(counts, _HOPS) * random.random(rows) ** 2).astype(int)
    values, stranded = leaders.values[parents], (_on_bound(misfit, leaders) | _idle(misfit, leaders))[parents]
    draws = random.random(values.shape) + ~parameters.free
    chosen = (draws < 0.6 * random.random((rows, 1))) | (draws == draws.min(axis=1, keepdims=True))
    chosen |= stranded & (random.random((rows, 1)) < 0.5)
    redrawn = np.where(chosen, fresh.values, values)
    nudged = values * np.exp(random.normal(size=values.shape) * random.uniform(0.1, 1.5, (rows, 1)))
    kinds = [redrawn, redrawn, np.where(chosen, nudged, values), _recombined(values, nudged, random)]
    values = np.choose(random.integers(len(kinds), size=(rows, 1)), kinds)
    return fresh._replace(
        values=np.where((values >= parameters.low) & (values <= parameters.high), values, fresh.values)
    )


def _recombined(values: np.ndarray, nudged: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Swap two runs of neighbouring parameters, or make one a rough copy of the other.

    People list like terms one after another. A swap frees two terms that each took the other's part and met a bound,
    and a copy splits a term that does the work of two.
    """
    rows, dim = values.shape
    if dim < 2:
        return nudged
    length = random.integers(1, min(dim // 2, 4) + 1, (rows, 1))
    gap = length * random.integers(1, dim // length)
    start = random.integers(dim - gap - length + 1)
    place = np.arange(dim) - start
    early, late = (place >= 0) & (place < length), (place >= gap) & (place < gap + length)
    partners = np.arange(dim) + gap * early - gap * late
    swapped, copied = (np.take_along_axis(source, partners, axis=1) for source in (values, nudged))
    kinds = [swapped, np.where(early, copied, values), np.where(late, copied, values)]
    return np.choose(random.integers(len(kinds), size=(rows, 1)), kinds)


def _settle_scale(misfit: Misfit, points: Points) -> tuple[Misfit, Points]:
    for turn in range(50):
        scales = _scales(misfit, points)
        if turn and np.allclose(scales, misfit.scale, rtol=1e-4, atol=0):
            break
        misfit = replace(misfit, scale=np.where(np.isfinite(scales), scales, 1))
        points = descend(misfit, points, 1e-10, 60)
    return misfit, points


def _scales(misfit: Misfit, points: Points) -> np.ndarray:
    """The loss's scale, from the median residual. The smallest, which the parameters can fit away, are skipped."""
    used = misfit.precision[points.sets] > 0
    sizes = np.sort(np.where(used, abs(misfit.residuals(points.values, points.sets)), np.inf), axis=1)
    middle = (used.sum(axis=1) - 1 + misfit.model.parameters.free.sum()) / 2
    around = np.minimum([np.floor(middle), np.ceil(middle)], used.sum(axis=1) - 1).astype(int)
    medians = np.take_along_axis(sizes, around.T, axis=1).mean(axis=1)
    scales = np.maximum(misfit.loss.tuning * medians / _NORMAL_MEDIAN, misfit.rounding[points.sets] + 1e-150)
    return np.where(np.isnan(scales), np.inf, scales)
