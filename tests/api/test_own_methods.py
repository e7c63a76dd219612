"""What the engine guarantees for a method that a user has written."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxswarm as js
from jaxswarm.core.protocol import Wrapped

BOX = [(1.0, 2.0), (-3.0, -1.0)]


def downhill(x):
    return x.sum()


@pytest.mark.parametrize("parent", [js.PSO, js.DE, js.AIO, js.JSO])
@pytest.mark.parametrize("wrap", [lambda fun: fun, js.external])
def test_no_subclass_can_leave_the_box(parent, wrap):
    @js.pytree
    class Wild(parent):
        def ask(self, state, turn):
            points, live = parent.ask(self, state, turn)
            return points - 100, live

    r = js.minimize(wrap(downhill), BOX, method=Wild(), max_evals=600)
    assert r.x.tolist() == [1, -3] and r.fun == -2


@js.pytree
class Plain(js.PSO):
    frozen: bool = False
    side: str = "low"

    def ask(self, state, turn):
        points, live = js.PSO.ask(self, state, turn)
        wall = state.box.low if self.side == "low" else state.box.high
        return (jnp.broadcast_to(wall, points.shape) if self.frozen else points), live


@pytest.mark.parametrize(("side", "sign", "corner"), [("low", 1, [1, -3]), ("high", -1, [2, -1])])
def test_python_may_branch_on_flags_and_text(side, sign, corner):
    def best(frozen):
        return js.minimize(lambda x: sign * x.sum(), BOX, method=Plain(frozen=frozen, side=side), max_evals=100).x

    assert best(True).tolist() == corner != best(False).tolist()


@pytest.mark.parametrize("parent", [js.PSO, js.AIO])
@pytest.mark.parametrize("on_host", [False, True])
def test_a_scattered_mask_spends_the_budget_exactly(parent, on_host):
    @js.pytree
    class Late(parent):
        def ask(self, state, turn):
            points, live = parent.ask(self, state, turn)
            return points, live & (jnp.arange(len(live)) % 7 == 6)

    calls = []
    fun = js.external(lambda x: calls.append(x) or x.sum()) if on_host else downhill
    assert js.minimize(fun, BOX, method=Late(), max_evals=403).nfev == 403
    assert len(calls) == 403 * on_host


@js.pytree
class Descent(js.Method):
    particles: int = js.size(2)
    uses_gradient = True

    def init(self, key, box, budget, points, scores):
        return points

    def ask(self, state, turn):
        return state, jnp.ones(self.particles, bool)

    def tell(self, state, turn, points, scores):
        return points - 0.5 * scores.gradient


@pytest.mark.parametrize("wrap", [Wrapped, lambda method: Wrapped(Wrapped(method))])
def test_a_wrapper_passes_on_the_need_for_gradients(wrap):
    r = js.minimize(lambda x: ((x - jnp.array([1.5, -2])) ** 2).sum(), BOX, method=wrap(Descent()), max_evals=10)
    np.testing.assert_allclose(r.x, [1.5, -2], atol=1e-12)


def test_the_memory_check_counts_a_full_covariance():
    with pytest.raises(MemoryError, match="200,000 dimensions"):
        js.minimize(downhill, js.Real(0, 1, shape=200_000), method=js.CMA(covariance="full"), max_evals=500)


def test_matrix_products_keep_full_precision_in_a_loop_of_ones_own():
    method, box = js.CMA().prepared(40), js.Box(-jnp.ones(40), jnp.ones(40))
    points = jnp.zeros((method.first_batch(0), 40))
    state = method.init(jax.random.key(0), box, 1000, points, js.Scores.of(points.sum(1)))

    def moved(root):
        start = replace(state, gaussian=replace(state.gaussian, root=root))
        return js.step(method, start, lambda rows: rows.sum(1)).gaussian.mean.sum()

    text = jax.export.export(jax.jit(jax.grad(moved)), platforms=["cuda"])(state.gaussian.root).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)
