"""Evaluations per second through `js.minimize`, beside the peers of ../shared/yardsticks, in one run.

The work is that of peers.py: 512 trials of 10,000 evaluations, 50 particles, 30 dimensions. Compilation is left out,
and the best of several interleaved runs counts. A peer that is missing is skipped. On a GPU it also runs more trials,
and compares PSO's least memory traffic with the bandwidth of a plain copy.
"""

import argparse
import importlib.util
import platform
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxswarm as js
from jaxswarm.engine.devices import cores

DIM, HALF, EVALUATIONS = 30, 5.12, 10_000
SHIFT = np.linspace(-4, 4, DIM, dtype="float32")
PSO_BYTES = 6 * DIM * 4  # x, v and pbest are each read and written once for an evaluation.


def sphere(x, xp=jnp):
    return ((x - SHIFT) ** 2).sum(-1)


def rastrigin(x, xp=jnp):
    z = x - SHIFT
    return (z * z + 10 - 10 * xp.cos(2 * np.pi * z)).sum(-1)


FUNCTIONS = (sphere, rastrigin)


def hardware():
    device = jax.devices()[0]
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    chip = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.processor())
    name = f"{chip}, {cores()} cores" if device.platform == "cpu" else device.device_kind
    return f"{name}; Python {platform.python_version()}, JAX {jax.__version__}"


def least_seconds(run, repeats=3):
    jax.block_until_ready(run())
    return min(seconds(run) for _ in range(repeats))


def seconds(run):
    started = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - started


def ours(method, trials, dtype="float32"):
    def rate(fun):
        options = {"method": method, "trials": trials, "max_evals": EVALUATIONS, "dtype": dtype}
        return trials * EVALUATIONS / least_seconds(lambda: js.minimize(fun, [(-HALF, HALF)] * DIM, **options).fun)

    return rate


def peers(folder, trials):
    if not (folder / "peers.py").exists():
        print(f"Skipping all peers: there is no {folder / 'peers.py'}.")
        return {}
    spec = importlib.util.spec_from_file_location("peers", folder / "peers.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.TRIALS, module.rate.__defaults__ = trials, (trials * EVALUATIONS,)
    on_cpu = jax.default_backend() == "cpu"
    return {name: peer for name, peer in module.PEERS.items() if on_cpu or name in ("evosax", "plain-jax")}


def measure(entrants, rounds):
    rates = {name: np.zeros(len(FUNCTIONS)) for name in entrants}
    for _ in range(rounds):
        for name in list(rates):
            try:
                rates[name] = np.maximum(rates[name], [entrants[name](fun) for fun in FUNCTIONS])
            except (ImportError, FileNotFoundError, subprocess.CalledProcessError) as error:
                print(f"Skipping {name}: {error}")
                del rates[name]
    return rates


def report(rates):
    print("| million evaluations per second | Sphere | Rastrigin |\n|---|---|---|")
    for name, pair in rates.items():
        print(
            f"| {name} |",
            " | ".join(f"{rate / 1e6:,.{0 if rate > 1e8 else 1 if rate > 1e6 else 2}f}" for rate in pair),
            "|",
        )
    for names, other in ((["pso", "aio"], "evosax"), (["pso"], "c-limit"), (["annealed"], "pso")):
        if other in rates:
            ratio = np.exp(np.mean([np.log(rates[name] / rates[other]) for name in names]))
            print(f"{' and '.join(names)} over {other}, geometric mean: {ratio:.2f}")


def copy_bandwidth():
    array, add = jnp.zeros(2**28, jnp.float32), jax.jit(lambda array: array + 1)
    return 2 * array.nbytes / least_seconds(lambda: add(array), 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--yardsticks", type=Path, default=Path(__file__).resolve().parents[2] / "shared/yardsticks")
    parser.add_argument("--rounds", type=int, default=2)
    options, on_cpu = parser.parse_args(), jax.default_backend() == "cpu"
    print(hardware())
    for trials in [512] if on_cpu else [512, 32_768]:
        print(f"\n{trials:,} trials")
        methods = ("pso", "annealed", "aio", "de")
        entrants = {name: ours(name, trials) for name in methods}
        entrants |= {f"{name}, float64": ours(name, trials, "float64") for name in methods[:3]}
        report(rates := measure(entrants | peers(options.yardsticks.resolve(), trials), options.rounds))
    if not on_cpu:
        traffic, limit = rates["pso"][0] * PSO_BYTES, copy_bandwidth()
        print(f"PSO moves at least {traffic / 1e9:,.0f} GB/s: {traffic / limit:.0%} of a copy's {limit / 1e9:,.0f}.")
