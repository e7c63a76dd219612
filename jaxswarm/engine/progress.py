"""A progress bar that shows only on long runs, and only where someone is watching."""

import contextlib
import sys
from collections.abc import Callable, Iterator

_PATIENCE_SECONDS = 2.0


@contextlib.contextmanager
def progress_bar(total: float, description: str, enabled: bool | None = None) -> Iterator[Callable[[float], None]]:
    """Give `advance(amount)`. With `enabled=None`, the bar shows in a terminal or a notebook, and not when piped."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if enabled is False or (enabled is None and not watched):
        yield lambda amount: None
        return
    from tqdm import tqdm

    shape = "{desc} {percentage:3.0f}% {bar} {elapsed} elapsed, {remaining} left"
    delay = 0 if enabled else _PATIENCE_SECONDS
    with tqdm(total=total, desc=description, delay=delay, leave=False, bar_format=shape, ncols=80) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n)) and None
