import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxswarm.core.options import GENERATORS
from jaxswarm.core.random import Random

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.parametrize("kind", GENERATORS)
def test_draws_are_uniform_and_unrelated_across_names_steps_and_forks(x64, kind):
    random, shape = Random.of(jax.random.key(0), kind), (100, 500)
    sources = (random, random.next(), random.fork(1), random.fork(2), Random.of(jax.random.key(1), kind))
    draws = [source.uniform("a", shape, np.float64) for source in sources]
    draws += [random.uniform("b", shape, np.float32), *random.pair("c", shape, np.float32)]
    draws = np.array([np.ravel(draw) for draw in draws])
    assert draws.min() > 0 and draws.max() < 1
    assert min(stats.kstest(draw, "uniform").pvalue for draw in draws) > 1e-3
    shifted = np.concatenate([draws, np.roll(draws, 1, axis=1)])
    assert np.abs(np.corrcoef(shifted) - np.eye(len(shifted))).max() < 4.5 / np.sqrt(draws.shape[1])
    assert stats.kstest(np.ravel(random.normal("d", shape, np.float64)), "norm").pvalue > 1e-3


def test_neighbouring_seeds_and_trials_get_different_keys():
    def keys(seed):
        forks = jax.vmap(Random(jnp.uint32(0), seed).fork)(jnp.arange(1000))
        return forks.first, forks.second

    first, second = (np.ravel(word).astype(np.uint64) for word in jax.vmap(keys)(jnp.arange(1000, dtype=jnp.uint32)))
    assert len(np.unique(first << np.uint64(32) | second)) == 1_000_000
