import jax.numpy as jnp
import numpy as np
import pytest

from jaxswarm.core.scores import Scores


@pytest.mark.parametrize("count", [1, 12, 43, 600])
@pytest.mark.parametrize("constrained", [False, True])
def test_feasible_by_value_then_infeasible_by_violation_then_failures(count, constrained):
    random = np.random.default_rng(count)
    values = random.choice([-np.inf, np.inf, np.nan, -2, -1, -0.0, 0, 1, 3], count)
    violations = random.choice([0, 0, 0, 0.5, 2, np.nan], count) if constrained else np.zeros(count)
    keys = [(0, g, f) if np.isfinite(f + g) else (1, 0, 0) for f, g in zip(values, violations, strict=True)]
    expected = sorted(range(count), key=keys.__getitem__)
    scores = Scores.of(jnp.asarray(values), jnp.asarray(violations) if constrained else None)
    assert scores.order().tolist() == expected
    assert scores.ranks().tolist() == np.argsort(expected).tolist()
    assert scores.argbest() == expected[0]
    assert scores.beats(scores.map(jnp.flip)).tolist() == [a < b for a, b in zip(keys, keys[::-1], strict=True)]
    for wanted in {1, count // 3 + 1, count}:
        mask, indices = scores.leading(wanted)
        assert np.flatnonzero(mask).tolist() == sorted(indices[:wanted].tolist()) == sorted(expected[:wanted])
