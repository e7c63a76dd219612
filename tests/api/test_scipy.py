"""SciPy's contract for a custom method."""

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeWarning, minimize

import jaxswarm as js


def bowl(x):
    return float(np.sum((x - 1) ** 2))


def run(fun=bowl, x0=(0, 0), bounds=((-2, 2), (-2, 2)), options=None, **more):
    options = {"method": js.DE(particles=10), "maxfev": 800} | (options or {})
    return minimize(fun, x0, method=js.scipy_method, bounds=bounds, options=options, **more)


def test_options_of_other_methods_are_ignored_with_a_warning():
    with pytest.warns(OptimizeWarning, match="gtol, xatol"):
        r = run(options={"xatol": 1e-3, "gtol": 1, "future": None}, tol=1e-3, jac=lambda x: x)
    assert r.success and r.status == 0 and r.nfev == 800


def test_maxiter_limits_the_iterations():
    r = run(options={"maxiter": 7})
    assert r.nit == 7 and "iterations" in r.message


def test_stop_iteration_is_no_success():
    def stop(intermediate_result):
        raise StopIteration

    r = run(callback=stop)
    assert not r.success and r.status == 99 and r.fun == bowl(r.x)


@pytest.mark.parametrize("bounds", [Bounds(0, 0.5), [(0, 0.5)], ([0, 0.5], [0.2, 0.5])])
def test_bounds_are_pairs_that_broadcast_and_x0_is_clipped(bounds):
    assert np.allclose(run(x0=(9, -9), bounds=bounds).x, 0.5, atol=1e-3)


@pytest.mark.parametrize(
    "constraint",
    [
        LinearConstraint([[1, 1]], ub=1, keep_feasible=True),
        NonlinearConstraint(lambda x: [x[0] + x[1], x[0]], -np.inf, [1, 1.5], keep_feasible=[True, False]),
    ],
)
def test_keep_feasible_keeps_the_objective_from_infeasible_points(constraint):
    seen = []
    r = run(lambda x: seen.append(x.sum()) or bowl(x), constraints=constraint)
    assert max(seen) <= 1 and abs(r.fun - 0.5) < 1e-2 and r.n_failed == 0


def test_keep_feasible_with_nothing_feasible_gives_no_value():
    constraint = LinearConstraint([[1, 1]], lb=5, keep_feasible=True)
    r = run(pytest.fail, constraints=constraint)
    assert not r.success and r.fun == np.inf and abs(r.maxcv - 1) < 1e-2
    with pytest.raises(ValueError, match="keep_feasible"):
        js.Optimizer([(0, 1)] * 2, constraints=constraint)
