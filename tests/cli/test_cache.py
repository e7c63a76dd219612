from types import SimpleNamespace

import pytest

from jaxswarm.cli import cache


@pytest.fixture
def updates(monkeypatch, tmp_path):
    """What is set in a stand-in for JAX's configuration, since the real cache can be placed only once."""
    found = {}
    values = {"jax_compilation_cache_dir": None, "jax_enable_compilation_cache": True}
    config = SimpleNamespace(values=values, update=found.__setitem__)
    monkeypatch.setattr(cache, "jax", SimpleNamespace(config=config))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return found


def test_the_users_threshold_stands(updates, monkeypatch, tmp_path):
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "5")
    cache.keep_compiled_programs()
    assert updates == {"jax_compilation_cache_dir": str(tmp_path / "jaxswarm")}


@pytest.mark.parametrize("setting", [("jax_compilation_cache_dir", "mine"), ("jax_enable_compilation_cache", False)])
def test_the_users_cache_is_left_alone(updates, tmp_path, setting):
    cache.jax.config.values.update([setting])
    cache.keep_compiled_programs()
    assert not updates and not any(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_harmless(updates, tmp_path):
    (tmp_path / "jaxswarm").write_text("in the way")
    cache.keep_compiled_programs()
    assert not updates
