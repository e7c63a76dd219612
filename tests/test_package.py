import inspect
import runpy
from pathlib import Path

import jaxswarm as js

ROOT = Path(__file__).parents[1]


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in js.__all__ if getattr(js, name) is None or f"`{name}`" not in reference] == []


def test_every_argument_of_minimize_is_documented():
    page = (ROOT / "docs/minimize.md").read_text()
    assert [name for name in inspect.signature(js.minimize).parameters if f"`{name}`" not in page] == []


def test_the_bilevel_example_learns_its_parameter():
    learnt = runpy.run_path(str(ROOT / "examples/bilevel.py"), run_name="__main__")
    assert abs(learnt["rate"] - learnt["TRUE_RATE"]) < 0.005
