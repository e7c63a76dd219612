import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxswarm as js
from jaxswarm.methods.aio.automata import Automata, learn
from tests.methods import plain

COUNT, GROUPS, ITERATIONS, BUDGET = 8, 4, 25, 3000
SOCIAL = (1.49445, 1.2)


def taught(p, action, won, a=0.1, b=0.1):
    if won:
        return np.array([q + a * (1 - q) if j == action else q * (1 - a) for j, q in enumerate(p)])
    return np.array([q * (1 - b) if j == action else b / (len(p) - 1) + (1 - b) * q for j, q in enumerate(p)])


class Plain:
    """AIO as its slides describe it: each sub-swarm applies all five operators within its own turn.

    The one thing that a sub-swarm cannot know in its turn is how much the later turns will spend, which sets the
    inertia. That follows from the grouping, so it is counted first.
    """

    def __init__(self, controller):
        self.controlled, self.draws, self.spent = controller, plain.Draws(), 0
        points = plain.first_points(2 * COUNT)
        values = plain.objective(points)
        self.g, self.g_f = points[values.argmin()].copy(), values.min()
        self.own = points.reshape(2, COUNT, -1).copy()
        flights = [self.flown(self.own[p], 0, self.own[p], p, 0.9, self.draws.fork(p), slice(None)) for p in (0, 1)]
        self.x, self.v = (np.stack(arrays) for arrays in zip(*flights, strict=True))
        self.grouping, self.controller = np.full((plain.DIM, GROUPS), 1 / GROUPS), np.full((GROUPS, 2), 0.5)

    def flown(self, x, v, own, population, w, draws, dims):
        r1, r2 = (r[:, dims] for r in draws.pair("flight", COUNT))
        return plain.fly(x, v, own, self.g[dims], w, 1.49445, SOCIAL[population], -0.2, 0.2, r1, r2, dims)

    def iterate(self):
        self.draws = self.draws.next()
        group = self.choose(self.grouping, "grouping")
        population = self.choose(self.controller, "controller")
        self.spent += len(set(group)) * 2 * COUNT * (1 if self.controlled else 2)
        for k in sorted(set(group)):
            dims = np.flatnonzero(group == k)
            taking_part = [population[k]] if self.controlled else [0, 1]
            before, context = self.g_f, self.g.copy()
            scores = [self.enumerate_and_propagate(p, dims, context) for p in taking_part]
            quick = self.g_f < before
            for d in dims:
                self.grouping[d] = taught(self.grouping[d], k, quick)
            self.controller[k] = taught(self.controller[k], population[k], quick)
            for p, own_f in zip(taking_part, scores, strict=True):
                self.evolve(p, k, dims, own_f, quick, self.draws if self.controlled else self.draws.fork(p))

    def choose(self, automata, name):
        uniforms = self.draws.uniform(name, len(automata))
        return np.array([np.searchsorted(np.cumsum(p), u, "right") for p, u in zip(automata, uniforms, strict=True)])

    def enumerate_and_propagate(self, p, dims, context):
        def in_context(rows):
            points = np.tile(context, (COUNT, 1))
            points[:, dims] = rows[:, dims]
            values = plain.objective(points)
            if values.min() < self.g_f:
                self.g, self.g_f = points[values.argmin()], values.min()
            return values

        f, own_f = in_context(self.x[p]), in_context(self.own[p])
        for i in np.flatnonzero(f < own_f):
            self.own[p, i, dims], own_f[i] = self.x[p, i, dims], f[i]
        return own_f

    def evolve(self, p, k, dims, own_f, quick, draws):
        x, v, own = self.x[p][:, dims], self.v[p][:, dims], self.own[p][:, dims]
        elites = np.argsort(own_f, kind="stable")[: math.ceil(0.75 * COUNT)]
        a, b, c = (own[elites[draws.index(f"elite {name}", len(elites), GROUPS, COUNT)[k]]] for name in "abc")
        adapted, jumped = (r[:, dims] for r in draws.pair("coordinates", COUNT))
        if not quick:
            x = np.where(adapted < 0.1, a, x)
        w = 0.9 - (1 if quick else 0.75) * self.spent * (0.9 - 0.4) / BUDGET
        x, v = self.flown(x, v, own, p, w, draws, dims)
        length, side = (r[:, k] for r in draws.pair("jump", COUNT, GROUPS))
        for i in set(range(COUNT)) - set(elites):
            jump = np.sign(side[i] - 0.5) * 0.5 * (0.001 / 0.5) ** length[i] * plain.WIDTH[dims]
            step = 0.5 * (b[i] - c[i]) if i % 2 == 0 else np.where(jumped[i] < 1 / len(dims), jump, 0)
            x[i], v[i] = plain.travel(a[i], step, plain.LOW[dims], plain.HIGH[dims])[0], 0
        self.x[p][:, dims], self.v[p][:, dims] = x, v


@pytest.mark.parametrize("controller", [True, False])
def test_agrees_with_sub_swarms_that_move_in_their_own_turn(x64, controller):
    method = js.AIO(particles=COUNT, tdr_factor=GROUPS, controller=controller, social=SOCIAL)
    slow, cycles = Plain(controller), set()
    for state in plain.states(method, BUDGET, ITERATIONS):
        plain.same(state.populations.position.transpose(0, 2, 1), slow.x)
        plain.same(state.populations.velocity.transpose(0, 2, 1), slow.v)
        plain.same(state.populations.best.transpose(0, 2, 1), slow.own)
        plain.same(state.context.point, slow.g)
        plain.same(state.grouping.probabilities, slow.grouping)
        if controller:
            plain.same(state.controller.probabilities, slow.controller)
        assert state.spent == slow.spent
        cycles |= set(state.quick.tolist())
        slow.iterate()
    assert cycles == {True, False}


@pytest.mark.parametrize("controller", [True, False])
def test_populations_share_nothing_but_the_context(x64, controller):
    """With g unbeatable, scrambling one population leaves no trace in the other."""
    method = js.AIO(particles=COUNT, tdr_factor=GROUPS, controller=controller)
    state = plain.states(method, BUDGET, 2)[1]
    state = replace(state, context=replace(state.context, score=js.Scores(jnp.asarray(-1e9))))

    @jax.jit
    def run(state):
        def step(state, _):
            return js.step(method, state, lambda rows: plain.objective(rows, jnp)), None

        return jax.lax.scan(step, method._choose(state), length=10)[0].populations

    def scrambled(array):
        return np.stack([array[0], array[1][:, ::-1]])

    swarm = state.populations
    changed = replace(swarm, position=scrambled(swarm.position), best=scrambled(swarm.best))
    one, other = run(state), run(replace(state, populations=changed))
    for name in ("position", "velocity", "best"):
        assert (getattr(one, name)[0] == getattr(other, name)[0]).all()
        assert (getattr(one, name)[1] != getattr(other, name)[1]).any()


@pytest.mark.parametrize("actions", [2, 5])
def test_probabilities_stay_on_the_simplex(actions):
    random = np.random.default_rng(actions)
    rates = random.random((2, 40, 1)).astype("float32") ** 3
    rates[:, 0], rates[:, 1], rates[1, 2] = 0, 1, 0

    def lesson(probabilities, given):
        after = learn(Automata(probabilities, given[0]), given[1], *rates).probabilities
        return after, after

    lessons = random.integers(0, actions, (5000, 40)), random.random((5000, 40)) < 0.3
    _, seen = jax.lax.scan(lesson, jnp.full((40, actions), 1 / actions, "float32"), lessons)
    assert seen.min() >= 0
    np.testing.assert_allclose(seen.sum(-1), 1, atol=2e-4)


@pytest.mark.parametrize("method", [js.AIO(particles=10), js.AIO(particles=10, populations=1, tdr_factor=1)])
def test_one_dimension_or_one_sub_swarm(method):
    dim = 1 if method.populations == 2 else 3
    r = js.minimize(lambda x: ((x - 0.3) ** 2).sum(), [(-1, 1)] * dim, method=method, max_evals=2000)
    assert r.fun < 1e-10 and r.nit > 190
