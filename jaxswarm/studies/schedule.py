"""Which trials a process runs, and how many at a time."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable

import jax

from jaxswarm.engine.progress import progress_bar
from jaxswarm.studies.entries import Entries
from jaxswarm.studies.manifest import Manifest
from jaxswarm.studies.store import Cell, Part, Store, gaps
from jaxswarm.studies.trials import Pairing

_LARGEST_BLOCK = 16_384  # Trials in one file, which bounds the memory in use.
_BLOCK_SECONDS = 8.0  # Blocks grow until they take this long, so a killed study loses under a minute of work.
_USUAL_TILE = 16
_PIECES_PER_SHARE = 8


def run_missing(store: Store, entries: Entries, trials: int, share: tuple[int, int], progress: bool | None) -> None:
    """Run and store those trials of this share that no part holds."""
    manifest, stored, work = store.manifest, store.parts(trials), []
    programs = _programs(manifest)
    for place, cells in enumerate(programs):
        for pairing in (Pairing.of(manifest, cell, entries) for cell in cells):
            own = share_of(trials, _unit(pairing), (place, len(programs)), share)
            work.append((pairing, [gap for span in own for gap in gaps(stored[pairing.cell], span)]))
    with progress_bar(sum(len(span) for _, spans in work for span in spans), "trials", progress) as advance:
        for pairing, spans in work:
            if spans:
                _fill(store, pairing, spans, _tile(pairing, stored[pairing.cell]), advance)


def _programs(manifest: Manifest) -> list[list[Cell]]:
    """The cells in groups that share a compile: one method on the instances of one function."""
    groups = defaultdict(list)
    for method, problem in manifest.cells():
        groups[method, manifest.problems[problem].key[:2]].append((method, problem))
    return list(groups.values())


def share_of(trials: int, unit: int, program: tuple[int, int], share: tuple[int, int]) -> list[range]:
    """The trials of a program that fall to a share. Each of the two is given as (index, count).

    Programs are cut only as finely as an even load needs, since every process that gets a piece must compile it.
    """
    (place, programs), (index, count) = program, share
    units = math.ceil(trials / unit)
    pieces = 1 if count == 1 else min(units, math.ceil(_PIECES_PER_SHARE * count / programs))
    ends = [min(trials, unit * (units * piece // pieces)) for piece in range(pieces + 1)]
    numbered = enumerate(itertools.pairwise(ends), start=place * pieces)
    # Each round of the deal starts one share later, so that no share gets the slowest method every time.
    return [range(*span) for number, span in numbered if (number + number // count) % count == index]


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
