"""Which trials a process runs, and how many at a time."""

import math
import os
from collections.abc import Callable

import jax

from jaxswarm.engine.progress import progress_bar
from jaxswarm.studies.entries import Entries
from jaxswarm.studies.store import Part, Store, gaps
from jaxswarm.studies.trials import Pairing

_LARGEST_BLOCK = 16_384  # Trials in one file, which bounds the memory in use.
_BLOCK_SECONDS = 8.0  # Blocks grow until they take this long, so a killed study loses under a minute of work.
_USUAL_TILE = 16


def run_missing(store: Store, entries: Entries, trials: int, share: tuple[int, int], progress: bool | None) -> None:
    """Run and store those trials of this share that no part holds."""
    stored, work = store.parts(trials), []
    for place, cell in enumerate(store.manifest.cells()):
        pairing = Pairing.of(store.manifest, cell, entries)
        own = share_of(trials, _unit(pairing), place, *share)
        work.append((pairing, gaps(stored[cell], own)))
    with progress_bar(sum(len(span) for _, spans in work for span in spans), "trials", progress) as advance:
        for pairing, spans in work:
            if spans:
                _fill(store, pairing, spans, _tile(pairing, stored[pairing.cell]), advance)


def share_of(trials: int, unit: int, place: int, index: int, count: int) -> range:
    """One of `count` stretches of whole units. The longer ones rotate with `place`, which evens out small studies."""
    each, spare = divmod(math.ceil(trials / unit), count)
    turn = (index - place * spare) % count
    start, stop = (min(trials, unit * (each * k + min(k, spare))) for k in (turn, turn + 1))
    return range(start, stop)


def _unit(pairing: Pairing) -> int:
    """Fewer trials than this would cost as much, since a tile is padded."""
    return 1 if pairing.on_host else pairing.settings.tile or _USUAL_TILE


def _tile(pairing: Pairing, stored: list[Part]) -> int | None:
    """Another tile would round differently, so a study goes on with the one that it began with."""
    return stored[0].notes()["tile"] if stored else pairing.settings.tile


def _fill(store: Store, pairing: Pairing, spans: list[range], tile: int | None, advance: Callable[..., None]) -> None:
    size = _first_block(pairing)
    for span in spans:
        while span:
            block, span = span[:size], span[size:]
            table, notes = pairing.run(block, tile)
            store.write(pairing.cell, block, table, notes)
            advance(len(block))
            tile = notes["tile"]
            if notes["seconds_per_trial"] * size < _BLOCK_SECONDS:
                size = min(4 * size, _LARGEST_BLOCK)


def _first_block(pairing: Pairing) -> int:
    """Enough trials to keep the hardware busy."""
    if pairing.on_host:
        return 1
    if jax.default_backend() != "cpu":
        return _LARGEST_BLOCK
    return min(2 * _unit(pairing) * (os.cpu_count() or 1), _LARGEST_BLOCK)
