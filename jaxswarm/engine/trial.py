"""One trial, as pure functions. The compiled loop, the host loop and calls under `jit` are all made of these."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxswarm.core.protocol import Method, iterate
from jaxswarm.core.pytree import pytree, select
from jaxswarm.core.random import Random
from jaxswarm.core.scores import Scores
from jaxswarm.engine.diagnostics import Samples
from jaxswarm.engine.job import Job, Stage
from jaxswarm.engine.ledger import Ledger, Status

_NOISE = 0xFFFFFFFF  # The fork from which noise keys come. Stages take theirs from 0 upwards.


@pytree
class Trial:
    """`ledger` is None before the first stage, and `state` is None between stages."""

    index: Array
    data: list[Array]
    ledger: Ledger | None = None
    state: Any = None
    samples: Samples | None = None


@pytree
class Opening:
    """A stage's first batch: `points` are yet to be scored, and `known` come scored from the stage before."""

    points: Array
    live: Array
    known: tuple[Array, Scores] | None


def begin(job: Job, stage: Stage, before: Method | None, trial: Trial) -> Trial:
    """Score a stage's first batch and start its method. `before` is the method whose population it takes."""
    trial, opening = open_stage(job, stage, before, trial)
    scores = None
    if opening.points.shape[0]:
        trial, scores = evaluate(job, trial, opening.points, opening.live)
    return start(job, stage, trial, opening, scores)


def open_stage(job: Job, stage: Stage, before: Method | None, trial: Trial) -> tuple[Trial, Opening]:
    """Set the stage's limit, and fill its first batch with uniform points after the guesses or the known ones."""
    box, ledger = job.box, trial.ledger
    guesses = job.guesses if ledger is None and job.guesses is not None else box.low[None][:0]
    known = None if ledger is None else _handed_on(before, trial.state, ledger)
    given = len(guesses) if known is None else len(known[0])
    shape = (box.dim, max(stage.method.first_batch(given) - given, 0))
    random = replace(_random(job, stage, trial).fork(0), kind=getattr(stage.method, "rng", "hash"))
    points = jnp.concatenate([guesses.T, box.columns.at(random.uniform("start", shape, box.low.dtype))], axis=1).T
    if ledger is None:
        status = jnp.where(trial.index < 0, Status.CONVERGED.value, Status.RUNNING.value).astype(jnp.int32)
        ledger = Ledger.blank(points[0], job.rules, job.constrained, status)
    goes_on = (ledger.status == Status.RUNNING.value) | (stage.finishing & (ledger.status == Status.PATIENCE.value))
    allowed = jnp.clip(job.rules.max_evals - stage.reserve - ledger.nfev, 0, stage.cap)
    ledger = replace(ledger, limit=ledger.nfev + jnp.where(goes_on, allowed, 0), idle=jnp.int32(0))
    return replace(trial, ledger=ledger, state=None), Opening(points, ledger.admit(jnp.ones(len(points), bool)), known)


def start(job: Job, stage: Stage, trial: Trial, opening: Opening, scores: Scores | None) -> Trial:
    """Hand the scored first batch to the method. If there are more points than it takes, it gets the best."""
    batches = [batch for batch in (opening.known, (opening.points, scores)) if batch and batch[1] is not None]
    points, merged = jax.tree.map(lambda *parts: jnp.concatenate(parts), *batches)
    if (wanted := stage.method.first_batch(len(points))) < len(points):
        best = merged.order()[:wanted]
        points, merged = points[best], merged.take(best)
    ledger = booked(trial)
    key = _random(job, stage, trial).fork(1).key
    state = stage.method.init(key, job.box, ledger.limit - ledger.nfev, points, merged)
    trial = replace(trial, state=jax.tree.map(_strongly_typed, state))
    if stage.watched:
        trial = replace(trial, samples=Samples.blank(_watched(stage, trial), job.rules.grid))
    return _sampled(job, stage, trial, jnp.ones((), bool))


def step(job: Job, stage: Stage, trial: Trial) -> Trial:
    """One iteration. A stopped trial's lane still computes, but nothing that it finds is entered."""

    def score(books: Ledger, points: Array, live: Array, gradient: bool = False) -> tuple[Ledger, Scores]:
        points = points if stage.method.stays_inside else job.box.clip(points)
        scored, scores = evaluate(job, replace(trial, ledger=books), points, books.admit(live), gradient)
        return booked(scored), scores

    active = booked(trial).active
    state, ledger = iterate(stage.method, trial.state, trial.ledger, score, job.box)
    state = select(active, state, trial.state) if stage.hands_on else state
    return close_iteration(job, stage, replace(trial, state=state, ledger=ledger), active)


def close_iteration(job: Job, stage: Stage, trial: Trial, counted: Array) -> Trial:
    ledger = booked(trial).close_iteration(counted, stage.method.done(trial.state))
    return _sampled(job, stage, replace(trial, ledger=ledger), counted)


def evaluate(job: Job, trial: Trial, points: Array, live: Array, gradient: bool = False) -> tuple[Trial, Scores]:
    assert job.objective is not None
    keys = noise_keys(job, trial, live) if job.objective.noisy else jnp.zeros(2, jnp.uint32)
    return enter(job, trial, points, job.objective.score(points, keys, trial.data, gradient), live)


def enter(job: Job, trial: Trial, points: Array, scores: Scores, live: Array) -> tuple[Trial, Scores]:
    scores = scores.only(live)
    return replace(trial, ledger=booked(trial).enter(job.rules, points, scores, live)), scores


def noise_keys(job: Job, trial: Trial, live: Array) -> Array:
    """Two words for each row, which depend on the trial and on which of its evaluations this is."""
    counts = booked(trial).nfev + jnp.cumsum(live, dtype=jnp.int32)
    keys = jax.vmap(job.seed.fork(trial.index).fork(jnp.uint32(_NOISE)).fork)(counts)
    return jnp.stack([keys.first, keys.second], axis=-1)


def booked(trial: Trial) -> Ledger:
    """The ledger of a trial that has begun."""
    assert trial.ledger is not None
    return trial.ledger


def _random(job: Job, stage: Stage, trial: Trial) -> Random:
    return job.seed.fork(trial.index).fork(stage.number)


def _handed_on(before: Method | None, state: Any, ledger: Ledger) -> tuple[Array, Scores]:
    """The best point, followed by the last stage's population if that is wanted."""
    best = (ledger.record.point[None], ledger.record.score.map(lambda score: score[None]))
    population = None if before is None else before.population(state)
    if population is None:
        return best
    points, scores = population
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), best, (points, scores.map(jnp.asarray)))


def _strongly_typed(leaf: Any) -> Array:
    """A Python number in a first state would change type in the first iteration, and so force another compile."""
    leaf = jnp.asarray(leaf)
    return lax.convert_element_type(leaf, leaf.dtype) if getattr(leaf, "weak_type", False) else leaf


def _watched(stage: Stage, trial: Trial) -> dict[str, Array]:
    values = stage.method.diagnostics(trial.state)
    names = tuple(values) if isinstance(stage.watched, bool) else stage.watched
    if not names or not set(names) <= set(values):
        offered = ", ".join(values) or "none"
        raise ValueError(f"diagnostics={stage.watched!r}, but those of {type(stage.method).__name__} are: {offered}.")
    return {name: jnp.asarray(values[name]) for name in names}


def _sampled(job: Job, stage: Stage, trial: Trial, counted: Array) -> Trial:
    if not stage.watched:
        return trial
    assert trial.samples is not None
    samples = trial.samples.written(_watched(stage, trial), job.rules.grid, booked(trial).nfev, counted)
    return replace(trial, samples=samples)
