"""Three engineering design problems at default settings: the median of 30 trials of 100,000 evaluations."""

import argparse

import jax.numpy as jnp
import numpy as np

import jaxswarm as js


def vessel(p):
    s, h, r, length = 0.0625 * p["s"], 0.0625 * p["h"], p["R"], p["L"]
    return 0.6224 * s * r * length + 1.7781 * h * r**2 + 3.1661 * s**2 * length + 19.84 * s**2 * r


def vessel_limits(p):
    s, h, r, length = 0.0625 * p["s"], 0.0625 * p["h"], p["R"], p["L"]
    return jnp.stack([0.0193 * r - s, 0.00954 * r - h, 1 - jnp.pi * r**2 * (length + 4 / 3 * r) / 1296000])


def spring(x):
    return (x[2] + 2) * x[1] * x[0] ** 2


def spring_limits(x):
    wire, coil, turns = x
    shear = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4)) + 1 / (5108 * wire**2) - 1
    deflection, surge = 1 - coil**3 * turns / (71785 * wire**4), 1 - 140.45 * wire / (coil**2 * turns)
    return jnp.stack([deflection, shear, surge, (wire + coil) / 1.5 - 1])


def gears(teeth):
    return (1 / 6.931 - teeth[0] * teeth[1] / (teeth[2] * teeth[3])) ** 2


VESSEL_SPACE = {"s": js.Int(1, 99), "h": js.Int(1, 99), "R": (10, 200), "L": (10, 200)}
PROBLEMS = [
    js.Problem("pressure vessel", vessel, VESSEL_SPACE, 6059.714335, constraints=js.Constraint(vessel_limits, high=0)),
    js.Problem(
        "spring",
        spring,
        [(0.05, 2), (0.25, 1.3), (2, 15)],
        0.012665233,
        constraints=js.Constraint(spring_limits, high=0),
    ),
    js.Problem("gear train", gears, js.Int(12, 60, shape=4), 2.700857e-12),
]


def solve(problem, method, trials=30):
    r = js.minimize(
        problem.fun, problem.space, constraints=problem.constraints, method=method, trials=trials, max_evals=100_000
    )
    return np.where(r.success, r.fun, np.inf)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["auto", "de"])
    methods = parser.parse_args().methods
    print("| problem | best known |", " | ".join(methods), "|\n" + "|---" * (2 + len(methods)) + "|")
    for problem in PROBLEMS:
        medians = (f"{np.median(solve(problem, method)):.7g}" for method in methods)
        print(f"| {problem.name} | {problem.optimum:.7g} |", " | ".join(medians), "|", flush=True)
