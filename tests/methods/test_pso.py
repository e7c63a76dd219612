import jax.numpy as jnp
import numpy as np
import pytest

import jaxswarm as js
from jaxswarm.methods.ring import ring_best
from tests.methods import plain


@pytest.mark.parametrize("topology", ["global", "ring"])
def test_agrees_with_plain_numpy(x64, topology):
    count, iterations = 11, 40
    x, draws = plain.first_points(count), plain.Draws()
    v, own, own_f = np.zeros_like(x), x.copy(), np.full(count, np.inf)
    method = js.PSO(particles=count, topology=topology, neighbours=2, social=1.7)
    for i, state in enumerate(plain.states(method, count * iterations, iterations)):
        for particle, value in enumerate(plain.objective(x)):
            if value < own_f[particle]:
                own[particle], own_f[particle] = x[particle], value
        guide = own[[plain.ring_best(own_f, p, 2 if topology == "ring" else count) for p in range(count)]]
        w = 0.9 - 0.5 * i / iterations
        x, v = plain.fly(x, v, own, guide, w, 1.49445, 1.7, -0.2, 0.2, *draws.pair("flight", count))
        draws = draws.next()
        plain.same(state.swarm.position.T, x)
        plain.same(state.swarm.velocity.T, v)
        plain.same(state.swarm.scores.value, own_f)


@pytest.mark.parametrize("count", [1, 8, 131])
def test_ring_finds_the_first_best_within_reach(count):
    values = np.random.default_rng(count).integers(0, 6, count).astype("float32")
    for reach in {1, 2, 5, count // 2, count}:
        expected = [plain.ring_best(values, particle, reach) for particle in range(count)]
        assert ring_best(js.Scores(jnp.asarray(values)).ranks(), jnp.int32(reach)).tolist() == expected
