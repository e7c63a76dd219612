"""From first points to the best fit: rounds of descents, which go on for as long as the answer is in doubt."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxswarm.applications.fitting.descent import Points, descend, finish, join, take
from jaxswarm.applications.fitting.misfit import Misfit

_FRESH, _HOPS, _LEADERS = 16, 32, 4  # In each round: random starts, variations on the leaders, and the leaders.
_MOST_ROUNDS = 24
_SAME_COST = 1e-6
_NORMAL_MEDIAN = 0.6745  # Of the absolute value of a standard normal variable.


class Outcome(NamedTuple):
    best: Points  # One row for each data set.
    ends: Points  # Where every descent ended.


def search(misfit: Misfit, starts: Points, random: np.random.Generator) -> Outcome:
    """The best fit to each data set that `starts` has a row for."""
    sets = np.unique(starts.sets)
    ends = _explore(misfit, join(starts, _fresh(misfit, sets, random)))
    leaders = _leaders(misfit, ends, _LEADERS)
    quiet = np.zeros(len(sets), int)
    for _ in range(_MOST_ROUNDS):
        best = _leaders(misfit, leaders, 1)
        going = sets[quiet < _patience(misfit, best, ends)]
        if not len(going):
            break
        own = take(leaders, np.isin(leaders.sets, going))
        unfinished = take(own, ~own.converged)
        found = _explore(misfit, join(_fresh(misfit, going, random), _hops(misfit, own, random), unfinished))
        ends, leaders = join(ends, found), _leaders(misfit, join(leaders, found), _LEADERS)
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
    ends = outcome.ends
    costs = [
        misfit.costs(misfit.residuals(ends.values[part], ends.sets[part]), ends.sets[part])
        for part in misfit.batches(len(ends.sets))
    ]
    return misfit, Outcome(finish(misfit, best), ends._replace(costs=np.concatenate(costs)))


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


def _patience(misfit: Misfit, best: Points, ends: Points) -> np.ndarray:
    """How many rounds may bring nothing new. Few are needed where most descents agree on a sound fit."""
    place = np.searchsorted(best.sets, ends.sets)
    agreement = np.bincount(place, ties(misfit, ends.costs, best.costs[place], ends.sets)) / np.bincount(place)
    sound = best.converged & ~_stranded(misfit, best).any(axis=1)
    return np.select([sound & (agreement >= 0.75), sound & (agreement >= 0.25)], [0, 2], 6)


def _stranded(misfit: Misfit, points: Points) -> np.ndarray:
    """Which parameters lie on a bound or have next to no effect, as those of a peak that has missed the data."""
    parameters = misfit.model.parameters
    effects = [
        np.linalg.norm(misfit.slopes(points.values[rows], points.sets[rows]), axis=1)
        for rows in misfit.batches(len(points.sets))
    ]
    reach = np.concatenate(effects) * (parameters.high - parameters.low)
    idle = ~(reach > 0.1 * np.sqrt(points.costs)[:, None])
    return parameters.free & (idle | (points.values == parameters.low) | (points.values == parameters.high))


def _fresh(misfit: Misfit, sets: np.ndarray, random: np.random.Generator, count: int = _FRESH) -> Points:
    parameters = misfit.model.parameters
    knees = parameters.knees(np.arange(len(sets) * count))
    return Points.untried(parameters.at(random.random(knees.shape), knees), np.repeat(sets, count), knees)


def _hops(misfit: Misfit, leaders: Points, random: np.random.Generator) -> Points:
    """Leaders with some parameters drawn anew. A fit with several terms often has all but one of them right."""
    sets, first, counts = np.unique(leaders.sets, return_index=True, return_counts=True)
    fresh = _fresh(misfit, sets, random, _HOPS)
    rows, dim = fresh.values.shape
    parents = np.repeat(first, _HOPS) + (np.repeat(counts, _HOPS) * random.random(rows) ** 2).astype(int)
    draws = random.random((rows, dim)) + ~misfit.model.parameters.free
    redrawn = (draws < 0.6 * random.random((rows, 1))) | (draws == draws.min(axis=1, keepdims=True))
    redrawn |= _stranded(misfit, leaders)[parents] & (random.random((rows, 1)) < 0.5)
    return fresh._replace(values=np.where(redrawn, fresh.values, leaders.values[parents]))


def _settle_scale(misfit: Misfit, points: Points) -> tuple[Misfit, Points]:
    for turn in range(50):
        scales = _scales(misfit, points)
        if turn and np.allclose(scales, misfit.scale, rtol=1e-4, atol=0):
            break
        misfit = replace(misfit, scale=np.where(np.isfinite(scales), scales, 1))
        points = descend(misfit, points, 1e-10, 60)
    return misfit, points


def _scales(misfit: Misfit, points: Points) -> np.ndarray:
    """The loss's scale, from the median residual. As many as there are parameters can be fitted away, and are skipped."""
    used = misfit.precision[points.sets] > 0
    sizes = np.sort(np.where(used, abs(misfit.residuals(points.values, points.sets)), np.inf), axis=1)
    middle = (used.sum(axis=1) - 1 + misfit.model.parameters.free.sum()) / 2
    around = np.minimum([np.floor(middle), np.ceil(middle)], used.sum(axis=1) - 1).astype(int)
    medians = np.take_along_axis(sizes, around.T, axis=1).mean(axis=1)
    scales = np.maximum(misfit.loss.tuning * medians / _NORMAL_MEDIAN, misfit.rounding[points.sets] + 1e-150)
    return np.where(np.isnan(scales), np.inf, scales)
