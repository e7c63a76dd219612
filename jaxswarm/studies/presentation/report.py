"""A study as one HTML file that needs nothing else: no scripts, and its figures inside it."""

import base64
import io
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings, filterwarnings

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from jaxswarm.studies.presentation import layouts
from jaxswarm.studies.presentation.style import PANEL, distribution_size

if TYPE_CHECKING:
    from jaxswarm.studies.study import Study

_MOST_TESTS = 300  # For one problem. A sweep has thousands of pairs.


def render(study: "Study") -> str:
    source = files("jaxswarm.studies.presentation").joinpath("report.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    compared = len(study.tests()) > 0
    has_targets = any(problem.optimum is not None for problem in study.manifest.problems)
    return template.render(
        study=study,
        manifest=study.manifest,
        summary=Markup(study.table().to_html()),
        ranks=Markup(study.table("ranks").to_html()) if compared else None,
        wins=Markup(study.table("wins").to_html()) if compared and len(study.wins()) <= _MOST_TESTS else None,
        ecdf=_image(study.plot_ecdf) if has_targets else None,
        sections=[_section(study, *problem, _swept(study)) for problem in study.problems],
    )


def _section(study: "Study", function: str, dim: int, swept: list[str]) -> dict[str, Any]:
    tests = study.tests()
    tests = tests[(tests["function"] == function) & (tests["dim"] == dim)]
    return {
        "title": layouts.problem_title(function, dim),
        "convergence": _image(partial(study.plot_convergence, function, dim)),
        "distribution": _image(partial(study.plot_distribution, function, dim), distribution_size(study.methods)[1]),
        "sweep": _image(partial(study.plot_sweep, swept[0], swept[1], function, dim)) if swept else None,
        "tests": Markup(layouts.tests_table(tests.head(_MOST_TESTS)).to_html()) if len(tests) else None,
        "left_out": max(0, len(tests) - _MOST_TESTS),
    }


def _swept(study: "Study") -> list[str]:
    """The two settings that the methods form a full grid over, if they do."""
    settings = pd.DataFrame([method.settings for method in study.manifest.methods]).map(repr)
    counts = settings.nunique()[lambda counts: counts > 1]
    is_grid = len(counts) == 2 and counts.prod() == len(settings.drop_duplicates()) == len(settings)
    return list(counts.index) if is_grid else []


def _image(draw: Callable[..., Any], height: float = PANEL[1]) -> str:
    # Not through pyplot, which would open a window or show the figure in a notebook.
    figure = Figure(figsize=(PANEL[0], height))
    image = io.BytesIO()
    # As text, names are set by the browser, which has the fonts that Matplotlib may lack.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxswarm", "text.usetex": False}), catch_warnings():
        filterwarnings("ignore", "Glyph .* missing from")
        draw(ax=figure.add_subplot())
        figure.savefig(image, format="svg", bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
