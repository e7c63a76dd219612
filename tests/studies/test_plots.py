import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import jaxswarm as js

SPHERE = js.benchmarks.get("sphere", 2)


def test_convergence_draws_the_medians_on_the_given_axes(study):
    ax = Figure().add_subplot()
    assert study.plot_convergence("rastrigin", ax=ax) is ax
    ends = [line.get_ydata()[-1] for line in ax.lines[:2]]
    assert ends == np.maximum(study.summary().query("function == 'rastrigin'")["median"], 1e-8).tolist()
    assert len(ax.collections) == 2
    assert [panel.get_title() for panel in study.plot_convergence()] == ["sphere, 2-D", "rastrigin, 2-D"]


def test_the_ecdf_ends_at_the_share_of_targets_that_the_final_errors_reach(study):
    errors = study.frame.query("method == 'wild'")["error"].to_numpy()
    assert study.plot_ecdf().lines[1].get_ydata()[-1] == pytest.approx(
        np.mean(errors[:, None] <= np.logspace(2, -8, 51))
    )


def test_the_distribution_shows_every_trial_of_a_small_study(study):
    ax = study.plot_distribution("sphere")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["calm", "wild"]
    np.testing.assert_array_equal(ax.lines[2].get_xdata(), study.frame["error"][20:40])


def test_a_sweep_puts_each_median_in_its_cell(small):
    study = small(methods=js.grid(js.PSO(particles=10), cognitive=[2.0, 2.5, 3.0], social=[3.0, 4.0]), problems=SPHERE)
    drawn = study.plot_sweep("social", "cognitive").images[0].get_array()
    np.testing.assert_array_equal(drawn, np.maximum(study.summary()["median"].to_numpy(), 1e-8).reshape(3, 2))
    with pytest.raises(ValueError, match="one method a cell"):
        study.plot_sweep("social")


def test_unknown_problems_and_too_few_axes_are_named(study):
    with pytest.raises(ValueError, match="No problem has function='ackley'"):
        study.plot_convergence("ackley")
    with pytest.raises(ValueError, match="2 panels, but got 1"):
        study.plot_convergence(ax=Figure().add_subplot())


def test_a_run_shows_its_diagnostics_and_its_swarm(tmp_path):
    method = js.AnnealedPSO(particles=10)
    result = js.minimize(SPHERE.fun, SPHERE.space, method=method, max_evals=200, history=4, diagnostics=True)
    panels = {ax.get_ylabel(): ax for ax in js.plot_diagnostics(result)}
    assert panels["phase"].lines[0].get_ydata()[[0, -1]].tolist() == [1, 2]
    assert {"best value", "temperature"} < panels.keys()
    js.animate(result, SPHERE).save(tmp_path / "swarm.gif", writer="pillow", dpi=30)
    with Image.open(tmp_path / "swarm.gif") as image:
        assert image.n_frames == 4
    with pytest.raises(ValueError, match="2 variables"):
        js.animate(result, js.benchmarks.get("sphere", 3))
