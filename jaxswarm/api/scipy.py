"""A method for `scipy.optimize.minimize`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxswarm.api.minimize import minimize
from jaxswarm.api.result import Result
from jaxswarm.problems.external import External, external


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple = (),
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    traced: bool = False,
    **options: Any,
) -> Any:
    """Pass this as `method=` to `scipy.optimize.minimize`, with `bounds`. `options` go to `jaxswarm.minimize`.

    `fun` is called as SciPy would call it, unless the option `traced` is true. `maxfev` means `max_evals`.
    """
    if bounds is None:
        raise ValueError("jaxswarm searches a box. Pass bounds= to scipy.optimize.minimize.")
    for unused in ("jac", "hess", "hessp", "tol", "disp"):
        options.pop(unused, None)
    if "maxfev" in options:
        options["max_evals"] = options.pop("maxfev")
    if hasattr(bounds, "lb"):
        bounds = np.stack(np.broadcast_arrays(bounds.lb, bounds.ub, x0)[:2], axis=1)
    objective = fun if traced or isinstance(fun, External) else external(fun)
    options = {"dtype": "float64", "callback": callback and (lambda so_far: _stops(callback, so_far)), **options}
    return _for_scipy(minimize(objective, bounds, x0=x0, args=args, constraints=constraints, **options))


def _for_scipy(result: Result) -> Any:
    from scipy.optimize import OptimizeResult

    best = result.best()
    counts = {name: int(getattr(best, name)) for name in ("nfev", "njev", "nit", "n_failed")}
    status = 0 if best.success else int(best.status)  # In SciPy, 0 means success.
    outcome = {"success": bool(best.success), "status": status, "message": best.message}
    return OptimizeResult(x=best.x, fun=float(best.fun), maxcv=float(best.violation), **counts, **outcome)


def _stops(callback: Callable[..., Any], result: Result) -> bool:
    """SciPy's conventions: the parameter's name says what it gets, and StopIteration ends the run."""
    so_far = _for_scipy(result)
    try:
        if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
            return callback(intermediate_result=so_far) is True
        return callback(so_far.x) is True
    except StopIteration:
        return True
