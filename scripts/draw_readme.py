"""Draw docs/swarm.png: one swarm in two dimensions, and many trials of three methods in ten."""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import jaxswarm as js

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "swarm.png"
TRIALS = 200


def draw_swarm(ax):
    problem = js.benchmarks.get("rastrigin", dim=2)
    run = js.minimize(problem.fun, problem.space, method=js.PSO(particles=30), max_evals=3000, diagnostics=True)
    first, second = np.linspace(*np.transpose(problem.space), 200).T
    heights = [[problem.fun(np.array([x, y])) for x in first] for y in second]
    ax.contourf(first, second, heights, levels=12, cmap="Blues_r", alpha=0.7)
    positions = run.diagnostics["positions"]
    for label, sample, colour in [("early", 0, "white"), ("midway", len(positions) // 2, "#E69F00")]:
        ax.scatter(*positions[sample].T, s=26, color=colour, edgecolors="black", linewidths=0.5, label=label)
    ax.scatter(*run.x, s=170, marker="*", color="#D55E00", edgecolors="black", linewidths=0.6, label="best")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False, handletextpad=0, columnspacing=1)
    ax.set(title="One swarm on Rastrigin, 2-D", xticks=[], yticks=[])


def draw_trials(ax):
    methods = {"PSO": "pso", "Annealed PSO": "annealed", "AIO": "aio"}
    study = js.compare(methods, [js.benchmarks.get("rastrigin", dim=10)], trials=TRIALS, max_evals=50_000)
    study.plot_convergence(ax=ax)
    ax.set_title(f"{TRIALS} trials of each method, 10-D")


def main():
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.7), width_ratios=(1, 1.35), layout="constrained")
    draw_swarm(left)
    draw_trials(right)
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=150)
    image = Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(PICTURE, optimize=True)
    print(f"{PICTURE.name}: {PICTURE.stat().st_size / 1000:.0f} KB")


if __name__ == "__main__":
    main()
