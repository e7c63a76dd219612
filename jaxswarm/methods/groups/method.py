"""CMA-ES for hundreds of dimensions: find the groups, then search one at a time with the others at the best point."""

from dataclasses import replace
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.core.backend import only_if, rarely
from jaxswarm.core.box import Box
from jaxswarm.core.layout import take
from jaxswarm.core.protocol import Method
from jaxswarm.core.pytree import checked, coefficient, option, pytree, select, size
from jaxswarm.core.random import GENERATORS, Random
from jaxswarm.core.scores import Record, Scores
from jaxswarm.methods.cma.gaussian import Gaussian, Rates, Sums, adapt, rates_of
from jaxswarm.methods.cma.limited import Memory, adapt_limited
from jaxswarm.methods.cma.method import MOST_COUPLED, converged, default_population, deviation_limits, most_stale
from jaxswarm.methods.cma.walls import fold, unfold
from jaxswarm.methods.groups.blocks import Blocks
from jaxswarm.methods.groups.differences import displaced
from jaxswarm.methods.groups.quadratic import Survey
from jaxswarm.methods.groups.recursive import Grouping
from jaxswarm.methods.groups.schedule import Runs

T = TypeVar("T")

_JUMP = 1e-3  # A move of this share of the width has reached another basin.
_EXACT = 1e-7
_MOST_PROBED = 0.4  # Of the budget.


@pytree
class State:
    record: Record
    grouping: Grouping
    blocks: Blocks
    survey: Survey
    modelled: Array  # (blocks,): whether a model has set up each one's distribution.
    exact: Array
    held: Array
    gaussians: Gaussian  # The blocks', with a row for each seat. The root is (seats, largest block).
    seen: Array  # (seats,): the best point after the last generation of each one's block.
    rest: Gaussian  # Diagonal.
    memory: Memory  # The rest's.
    runs: Runs
    group: Array  # Whose generation this is.
    clock: Array
    origin: Array  # The best point when this round began.
    restarted: Array
    finished: Array
    box: Box
    random: Random


@pytree
class GroupedCMA(Method):
    """A full covariance for each block of interacting variables, and one distribution for the rest.

    Once all have settled the blocks start again, for as long as that leads to other basins. Constraints play no part.

    Attributes:
        particles: The population size. None means 4 + 3 ln(dimensions).
        step_size: The first standard deviation, as a share of each width.
        largest_block: A group with more variables belongs to the rest, whose covariance is then of limited memory.
        rng: "hash", or "threefry" to cross-check with JAX's own generator.
    """

    particles: int = size(None, low=4)
    step_size: Any = coefficient(0.2, low=1e-30, high=0.5)
    largest_block: int = size(MOST_COUPLED, low=2)
    rng: str = option(*GENERATORS)

    stays_inside = live_rows_lead = True

    def prepared(self, dim: int) -> Self:
        method = checked(self)
        return replace(method, particles=method.particles or default_population(dim))

    def first_batch(self, given: int) -> int:
        return 1 if given else 2 * self.particles

    def init(self, key: Array, box: Box, budget: Array, points: Array, scores: Scores) -> State:
        record, random, dtype = Record.of(points, scores), Random.of(key, self.rng), points.dtype
        grouping, no = Grouping.around(record, _MOST_PROBED * budget, random), jnp.zeros((), bool)
        zeros, seats = jnp.zeros(box.dim, jnp.int32), jnp.zeros(2 * box.dim, dtype)
        blocks = Blocks.of(zeros, zeros, self.largest_block)
        rest = Gaussian.round(unfold(record.point, box), self.step_size, True)
        return State(
            record=record,
            grouping=grouping,
            blocks=blocks,
            survey=Survey.blank(record, self.largest_block, self.particles),
            modelled=jnp.zeros(blocks.rest + 1, bool),
            exact=jnp.zeros(blocks.rest + 1, bool),
            held=no,
            gaussians=Gaussian(seats, jnp.zeros((len(seats), self.largest_block), dtype), seats, seats),
            seen=seats,
            rest=rest,
            memory=Memory.blank(box.dim, self.particles, dtype),
            runs=Runs.fresh(blocks.sizes > 0, dtype),
            group=blocks.block[0],
            clock=jnp.int32(1),
            origin=record.point,
            restarted=no,
            finished=no,
            box=box,
            random=random.next(),
        )

    def ask(self, state: State, turn: Array) -> tuple[Array, Array]:
        probing, surveying, in_block, in_rest = _phases(state)
        points = jnp.broadcast_to(state.record.point[:, None], (state.box.dim, self.particles))
        batch = points, jnp.ones(self.particles, bool)
        batch = only_if(probing, lambda: state.grouping.probes(self.particles, state.box), batch)
        points, live = only_if(surveying, lambda: self._survey_points(state), batch)
        points = only_if(in_block, lambda: self._block_points(state), points)
        return only_if(in_rest, lambda: self._rest_points(state), points).T, live

    def tell(self, state: State, turn: Array, points: Array, scores: Scores) -> State:
        (probing, surveying, in_block, in_rest), ranks, no = _phases(state), scores.ranks(), jnp.zeros((), bool)
        (seats, members), block = state.blocks.seats(state.group), self._block(state)
        survey = select(surveying, state.survey.told(scores.value), state.survey)
        surveyed = surveying & survey.done(state.blocks.sizes[state.group])
        block, exact = rarely(surveyed, lambda: self._modelled(state, survey), (block, state.exact[state.group]))
        block, block_ended = only_if(in_block, lambda: self._block_adapted(state, block, ranks), (block, no))
        unchanged = (state.rest, state.memory, no)
        rest, memory, rest_ended = only_if(in_rest, lambda: self._rest_adapted(state, ranks), unchanged)
        record, _ = state.record.updated(points, scores)
        # Outside the branches, which would copy all the roots.
        gaussians, seen = jax.tree.map(
            lambda whole, part: whole.at[seats].set(part, mode="drop"),
            (state.gaussians, state.seen),
            (block, _rows(record.point, members)),
        )
        run = state.runs.of(state.group).after(scores, ranks, state.record.score.value, state.clock, state.restarted)
        stagnant = run.stale > most_stale(state.blocks.sizes[state.group], self.particles)
        run = replace(run, over=run.over | stagnant | block_ended | rest_ended)
        runs = state.runs.with_run(state.group, select(surveying, state.runs.of(state.group), run))
        others, gain = state.blocks.overlapping(state.group), state.record.score.value - record.score.value
        outdated = state.exact[others] & (gain > 100 * runs.spread[others])
        runs = runs.woken(others, gain)
        before = (state.grouping, state.blocks, runs)
        grouping, blocks, runs = only_if(probing, lambda: self._probed(state, scores), before)
        idle = surveyed | ~surveying
        survey = replace(survey, base=select(idle, record, survey.base), made=jnp.where(idle, 0, survey.made))
        modelled = state.modelled.at[state.group].max(surveyed).at[others].min(~outdated, mode='drop')
        state = replace(state, held=surveying, exact=state.exact.at[state.group].set(exact))
        state = replace(state, record=record, grouping=grouping, blocks=blocks, runs=runs, survey=survey, modelled=modelled)
        return replace(state, gaussians=gaussians, seen=seen, rest=rest, memory=memory)

    def move(self, state: State) -> State:
        """Choose the next group. If none is left, a round is over."""
        clock, point = state.clock + 1, state.record.point
        group, going = state.runs.next(state.record.score.value, clock)
        group = jnp.where(state.held, state.group, group)
        blocks = state.blocks.present
        again = ~going & blocks.any() & (jnp.abs(point - state.origin) > _JUMP * state.box.width).any()
        return replace(
            state,
            runs=select(again, Runs.fresh(blocks, point.dtype), state.runs),
            group=jnp.where(again, jnp.argmax(blocks).astype(jnp.int32), group),
            clock=clock,
            origin=jnp.where(again, point, state.origin),
            restarted=state.restarted | again,
            finished=~going & ~again,
            random=state.random.next(),
        )

    def done(self, state: State) -> Array:
        return state.finished

    def diagnostics(self, state: State) -> dict[str, Array]:
        return {"groups": state.grouping.label}

    def _probed(self, state: State, scores: Scores) -> tuple[Grouping, Blocks, Runs]:
        found = state.grouping.told(scores.value)
        blocks = only_if(found.done, lambda: Blocks.of(found.label, found.layer, self.largest_block), state.blocks)
        return found, blocks, Runs.fresh(blocks.sizes > 0, scores.value.dtype)

    def _block(self, state: State) -> Gaussian:
        """The distribution of this generation's block, padded with zeros. It follows what other windows have moved."""
        seats, members = state.blocks.seats(state.group)
        box, stored = _rows(state.box, members), _rows(state.gaussians, seats)
        now = unfold(_rows(state.record.point, members), box)
        moved = now - unfold(_rows(state.seen, seats), box)
        stored = replace(stored, mean=stored.mean + moved)
        fresh = Gaussian.round(now, jnp.where(members < state.box.dim, self.step_size, 0), False)
        return select(state.restarted & (state.runs.visited[state.group] == 0), fresh, stored)

    def _reach(self, state: State) -> Array:
        base = state.survey.base.point
        return displaced(base, jnp.int32(0), state.box, state.grouping.random) - base

    def _survey_points(self, state: State) -> tuple[Array, Array]:
        shares, live = state.survey.shares(state.blocks.sizes[state.group], self.largest_block, self.particles)
        inside, places = state.blocks.places(state.group)
        steps = jnp.where(inside[:, None], take(shares, places) * self._reach(state)[:, None], 0)
        return state.box.columns.clip(state.survey.base.point[:, None] + steps), live

    def _modelled(self, state: State, survey: Survey) -> tuple[Gaussian, Array]:
        """A distribution about the model's minimum, which is narrow if the model fits, and whether it is exact."""
        _, members = state.blocks.seats(state.group)
        box, base, reach = _rows((state.box, survey.base.point, self._reach(state)), members)
        width, used, zeros = jnp.where(box.width > 0, box.width, 1), members < state.box.dim, jnp.zeros_like(base)
        model = survey.model(state.blocks.sizes[state.group], reach / width)
        step, root, doubt = model.solved((box.low - base) / width, (box.high - base) / width)
        root = jnp.where(used & used[:, None], root, 0)
        root *= self.step_size * jnp.minimum(10 * jnp.sqrt(doubt), 1) / jnp.linalg.norm(root, axis=1).max()
        return Gaussian(unfold(box.clip(base + width * step), box), root, zeros, zeros), doubt < _EXACT

    def _block_points(self, state: State) -> Array:
        (_, members), block = state.blocks.seats(state.group), self._block(state)
        box, z = _rows(state.box, members).columns, self._normal(state, members < state.box.dim)
        points = fold(block.mean[:, None] + box.width * block.steps(z), box)
        inside, places = state.blocks.places(state.group)
        return _in_context(state, inside, take(points, places))

    def _block_adapted(self, state: State, block: Gaussian, ranks: Array) -> tuple[Gaussian, Array]:
        _, members = state.blocks.seats(state.group)
        box, z = _rows(state.box, members), self._normal(state, members < state.box.dim)
        dim, rates = self._rates(state, False)
        sums = Sums.of(z, block.steps(z), rates.weights(ranks), False, dim)
        block, deviations = adapt(block, sums, rates, box.width, deviation_limits(box), dim)
        return block, converged(block.mean, deviations, box)

    def _rest_points(self, state: State) -> Array:
        box, z = state.box.columns, self._normal(state, state.blocks.in_rest)
        z = only_if(state.blocks.coupled, lambda: state.memory.stretched(z), z)
        points = fold(state.rest.mean[:, None] + box.width * state.rest.steps(z), box)
        return _in_context(state, state.blocks.in_rest, points)

    def _rest_adapted(self, state: State, ranks: Array) -> tuple[Gaussian, Memory, Array]:
        box, used = state.box, state.blocks.in_rest
        rest, z = replace(state.rest, root=jnp.where(used, state.rest.root, 0)), self._normal(state, used)
        (dim, rates), (least, most) = self._rates(state, True), deviation_limits(box)
        sums = Sums.of(z, rest.steps(z), rates.weights(ranks), True, dim)
        update = (sums, rates, box.width, (jnp.where(used, least, 0), most), dim)
        diagonal, deviations = adapt(rest, *update)
        rest, memory, deviations = only_if(
            state.blocks.coupled,
            lambda: adapt_limited(rest, state.memory, *update, self.particles),
            (diagonal, state.memory, deviations),
        )
        return rest, memory, converged(rest.mean, deviations, box)

    def _rates(self, state: State, diagonal: bool) -> tuple[Array, Rates]:
        dim = state.blocks.sizes[state.group].astype(state.box.low.dtype)
        return dim, jax.tree.map(lambda rate: jnp.asarray(rate, dim.dtype), rates_of(self.particles, dim, diagonal))

    def _normal(self, state: State, used: Array) -> Array:
        z = state.random.coarse_normal("samples", (len(used), self.particles), state.box.low.dtype)
        return jnp.where(used[:, None], z, 0)


def _phases(state: State) -> tuple[Array, Array, Array, Array]:
    """Whether this batch looks for groups, surveys a block, searches one, or searches the rest."""
    found, in_rest, modelled = state.grouping.done, state.group == state.blocks.rest, state.modelled[state.group]
    return ~found, found & ~in_rest & ~modelled, found & ~in_rest & modelled, found & in_rest


def _in_context(state: State, inside: Array, points: Array) -> Array:
    return jnp.where(inside[:, None], points, state.record.point[:, None])


def _rows(tree: T, members: Array) -> T:
    return jax.tree.map(lambda array: array.at[members].get(mode="fill", fill_value=0), tree)
