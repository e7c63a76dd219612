"""Keep compiled programs from one command to the next."""

import os
import warnings
from pathlib import Path

import jax

_LEAST_SECONDS = 0.1  # JAX's own second would leave most of our programs out.


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent cache in the user's cache folder, unless they have placed or disabled it."""
    current = jax.config.values
    if current["jax_compilation_cache_dir"] is not None or not current["jax_enable_compilation_cache"]:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxswarm")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Whoever can write here can make us run code.
    except (OSError, RuntimeError):  # No home, or a read-only one.
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _LEAST_SECONDS)
    # A full disk or a damaged entry costs only a compile, in a cache that the user never asked for.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
