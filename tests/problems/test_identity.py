import pytest

import jaxswarm as js
from jaxswarm.problems.identity import code_changed, code_digest

CELL = """
import jaxswarm as js
STEP = 0.5
def helper(x):
    return [STEP * part for part in x]
@js.pytree
class Mine(js.Method):
    particles: int = js.size(4)
    def ask(self, state, turn):
        return helper(state), 1
"""


def digest_of(cell, wrap=lambda method: method):
    """Like a notebook's cell, this has no source file."""
    exec(cell, names := {"__name__": "__main__"})
    return code_digest(wrap(names["Mine"]()), with_data=True)


@pytest.mark.parametrize("wrap", [lambda method: method, js.Hybrid])
@pytest.mark.parametrize("edit", [("(state), 1", "(state), 2"), ("STEP * part", "STEP + part"), ("0.5", "0.6")])
def test_an_edited_method_helper_or_global_is_noticed(edit, wrap):
    assert code_changed(digest_of(CELL, wrap), digest_of(CELL.replace(*edit), wrap))


def test_comments_layout_and_our_own_code_do_not_count():
    assert digest_of(CELL) == digest_of(CELL.replace("        return", "\n        # Why.\n        return"))
    assert code_digest(js.Hybrid(js.AIO()), with_data=True) is None
