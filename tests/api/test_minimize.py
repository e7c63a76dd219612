import time
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxswarm as js

BOX, SMALL = [(-5, 5)] * 3, js.DE(particles=12)


def sphere(x, centre=1.0):
    return ((x - centre) ** 2).sum()


def quick(fun=sphere, space=BOX, **options):
    return js.minimize(fun, space, **{"method": SMALL, "max_evals": 2400} | options)


def test_a_lone_result_has_no_trial_axis_and_prints():
    r = quick()
    assert r.x.shape == (3,) and r.x.dtype == np.float64 and r.status is js.Status.MAX_EVALS and r.best() is r
    assert (r.nfev, r.nit, r.n_failed, r.violation, r.tile) == (2400, 199, 0, 0, 1)
    assert "nfev: 2,400" in repr(r) and "<table>" in r._repr_html_()
    assert quick(max_evals=None).nfev == 30_000


def test_trials_each_get_their_own_data_and_one_bad_trial_harms_no_other():
    centres = np.array([1, np.nan, -2, 3], "float32")
    r = quick(lambda x, scale, centre: scale * sphere(x, centre), args=(2.0,), trial_args=(centres,))
    assert r.success.tolist() == [True, False, True, True] and "1 of 4 trials" in r.message
    np.testing.assert_allclose(r.x[r.success, 0], [1, -2, 3], atol=1e-4)
    assert r.best().fun == r.fun.min() and [one.success for one in r] == r.success.tolist()


def test_of_many_guesses_all_are_scored_and_the_best_survives():
    guesses = np.random.default_rng(0).uniform(-5, 5, (30, 3))
    guesses[-1] = 1
    r = quick(x0=guesses, max_evals=42)
    assert (r.fun, r.nfev, r.nit) == (0, 42, 1)


def test_patience_counts_evaluations():
    r = quick(lambda x: 0 * x.sum(), patience=120)
    assert r.status is js.Status.PATIENCE and r.nfev == 12 + 120 and r.success


def test_milestones_agree_with_targets():
    r = quick(milestones=[1e-2, 1e-5, -1])
    assert r.reached.tolist() == [quick(target=1e-2).nfev, quick(target=1e-5).nfev, -1]


def test_a_callback_watches_and_stops():
    seen = []
    r = quick(trials=20, callback=lambda so_far: seen.append(so_far) or so_far.nfev.min() >= 600)
    assert (r.status == js.Status.CALLBACK).all() and (r.nfev < 700).all()
    assert len(seen) > 10 and (seen[0].fun > r.fun).all() and (seen[0].history[:, -1] == seen[0].fun).all()


def test_the_clock_stops_a_run_with_all_trials_under_way():
    quick(trials=70)
    started = time.monotonic()
    r = quick(trials=70, max_evals=2e9, max_seconds=0.5)
    assert (r.status == js.Status.MAX_SECONDS).all() and r.nfev.min() > 12 and time.monotonic() - started < 30


def test_a_noisy_objective_gets_a_fresh_key_for_every_evaluation():
    r = quick(lambda x, key: jax.random.uniform(key), noisy=True, trials=200, max_evals=100)
    assert stats.kstest((r.fun - 0.5) / r.fun_stderr, stats.t(9).cdf).pvalue > 1e-3


def test_works_under_jit_and_under_vmap_over_args_bounds_and_coefficients():
    def search(centre, high, crossover, seed):
        method = replace(SMALL, crossover=crossover)
        return quick(space=[(-5, high)] * 3, args=(centre,), method=method, seed=seed, trials=2, tile=2)

    r = jax.jit(jax.vmap(search))(*map(jnp.array, ([1.0, 4, 1], [5.0, 3, 5], [0.9, 0.9, 0.1], [0, 0, 0])))
    np.testing.assert_allclose(r.x[..., 0], [[1, 1], [3, 3], [1, 1]], atol=1e-3)
    assert (r.history[0] != r.history[2]).any() and r.best().x.shape == (3,) and "budget" in r.message
    np.testing.assert_allclose(r.history[0, :, :20], search(1.0, 5.0, 0.9, 0).history[:, :20], rtol=1e-3)


@pytest.mark.parametrize("option", [{"callback": print}, {"max_seconds": 1}, {"checkpoint": "x"}, {"dtype": "float64"}])
def test_host_options_raise_under_jit(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        jax.jit(lambda: quick(**option).fun)()


def test_diagnostics_are_sampled_like_the_history():
    r = quick(method=js.AIO(particles=6), trials=6, tile=2, diagnostics=True, history=20, target=1e-3)
    assert r.diagnostics["grouping"].shape == (6, 20, 3, 3) and r.diagnostics["positions"].shape == (4, 20, 12, 3)
    np.testing.assert_allclose(r.diagnostics["controller"].sum(-1), 1, atol=1e-5)
    assert (r.diagnostics["diversity"][:, -1] < r.diagnostics["diversity"][:, 0]).all()
    assert r[1].diagnostics["positions"].shape == (20, 12, 3) and "positions" not in r[5].diagnostics


def test_threefry_gives_other_trials_from_the_same_distribution():
    quickly, slowly = (quick(method="pso", trials=300, max_evals=1000, rng=rng).fun for rng in ("hash", "threefry"))
    assert (quickly != slowly).all() and stats.ks_2samp(quickly, slowly).pvalue > 1e-3


def test_the_bar_is_silent_when_piped_and_shows_when_asked(capsys):
    quick()
    assert capsys.readouterr() == ("", "")
    quick(progress=True)
    assert "Searching" in capsys.readouterr().err


STEP = 1.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Climber:
    """Has only the protocol's functions, leaves the box, reads a global, and asks for one row that is not live."""

    particles: int = js.size(4)

    def init(self, key, box, budget, points, scores):
        return points[0], 0

    def ask(self, state, turn):
        return state[0] + STEP * jnp.arange(4)[:, None], jnp.arange(4) > 0

    def tell(self, state, turn, points, scores):
        return points[scores.argbest()], state[1] + 1

    def done(self, state):
        return state[1] == 10


@pytest.mark.parametrize("wrap", [lambda fun: fun, js.external])
def test_a_method_of_the_users_own(wrap, monkeypatch):
    r = quick(wrap(lambda x: -x.sum()), method=Climber())
    assert (r.fun, r.nit, r.status) == (-15, 10, js.Status.CONVERGED)
    assert r.nfev == 34 + (wrap is js.external)  # A host objective is checked for noise.
    monkeypatch.setitem(globals(), "STEP", 0.0)
    assert quick(wrap(lambda x: -x.sum()), method=Climber()).fun > -15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fun": lambda x: x**2}, r"shape \(3,\)"),
        ({"fun": lambda x: np.sum(np.sin(x))}, "js.external"),
        ({"fun": lambda x: x[0] if x[0] > 0 else 0.0}, "js.external"),
        ({"fun": lambda x: None}, "NoneType"),
        ({"fun": 3}, "must be a function"),
        ({"method": "aoi"}, "Did you mean 'aio'"),
        ({"method": js.PSO}, r"PSO\(\)"),
        ({"method": js.AIO(elite_factor=1.5)}, "elite_factor"),
        ({"method": js.PSO(particles=0)}, "particles"),
        ({"method": js.PSO(topology="star")}, "'ring'"),
        ({"method": "aio", "max_evals": 399}, "at least 400"),
        ({"max_evals": 1e12}, "max_evals"),
        ({"trials": 0}, "trials"),
        ({"trials": 3, "trial_args": (np.zeros(4),)}, "trial_args.*3 trials"),
        ({"seed": 1.5}, "seed"),
        ({"dtype": "float16"}, "dtype"),
        ({"target": float("nan")}, "target"),
        ({"patience": 0}, "patience"),
        ({"max_seconds": -1}, "max_seconds"),
        ({"x0": [0, 0, 6]}, r"x\[2\] is 6"),
        ({"x0": [0, 0]}, "x0"),
        ({"diagnostics": ["phase"]}, "diversity"),
        ({"constraints": lambda x: x[0]}, "state its limits"),
        ({"trials": 2_000_000_000}, "memory"),
        ({"method": js.PSO(particles=10**8), "space": BOX * 1000, "max_evals": 1e9}, "memory"),
    ],
)
def test_bad_input_is_refused_by_name(options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        quick(**options)
