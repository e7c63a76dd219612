"""Where trials run, how many go in a tile, and whether a run fits in memory."""

import os
from collections.abc import Sequence
from typing import Any

import jax
import psutil

from jaxswarm.engine.diagnostics import POSITION_TRIALS
from jaxswarm.engine.job import Job, Search, Stage

_CPU_TILE = 16
_CPU_TILE_BYTES = 2**19  # The most that one array of a tile should take, if the tile is to stay in cache.
_ARRAYS = 16  # About how many arrays the size of a batch a trial holds at once.
_DEVICE_SHARE = 0.25  # Of an accelerator's memory, for one tile.


def devices() -> list[Any]:
    """All local devices, or the one that `jax.default_device` has chosen."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen) if chosen is None or isinstance(chosen, str) else [chosen]


def workers() -> list[Any]:
    """A device for each thread: a thread for each accelerator, or for each core."""
    found = devices()
    count = max(cores(), len(found)) if found[0].platform == "cpu" else len(found)
    return [found[number % len(found)] for number in range(count)]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_tile(job: Job, stages: Sequence[Stage], trials: int) -> int:
    """On a CPU the tile does not depend on the number of trials, so that a trial's bits do not either."""
    found = devices()
    if found[0].platform == "cpu":
        return _power_of_two_below(min(_CPU_TILE, _CPU_TILE_BYTES // _batch_bytes(job, stages)))
    fitting = _power_of_two_below(int(_DEVICE_SHARE * _memory(found[0])) // _lane_bytes(job, stages))
    rounds = -(-trials // (fitting * len(found)))
    even = -(-trials // (rounds * len(found)))
    grain = _power_of_two_below(even // 8)  # Like counts of trials share a program, for at most an eighth more work.
    return -(-even // grain) * grain


def require_memory(job: Job, stages: Sequence[Stage], trials: int, tile: int, all_at_once: bool) -> None:
    """Refuse a run that cannot fit, before anything is allocated."""
    device, rules = devices()[0], job.rules
    on_cpu = device.platform == "cpu"
    tiles = -(-trials // tile)
    working = tile * _lane_bytes(job, stages) * (tiles if all_at_once else min(tiles, cores() if on_cpu else 1))
    sampled = sum(0 if array is None else len(array) for array in (rules.grid, rules.milestones))
    kept = (2 * job.box.dim + 2 * sampled + 16) * job.box.low.dtype.itemsize
    needs = [(trials * kept + working * on_cpu, psutil.virtual_memory().available)]
    for needed, free in needs if on_cpu else [*needs, (working, _memory(device))]:
        if needed > free:
            raise MemoryError(
                f"This run is too large for memory: {trials:,} trials with batches of {_rows(stages):,} points in "
                f"{job.box.dim:,} dimensions need about {needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are "
                "free. Use fewer trials, particles or dimensions."
            )


def require_table(search: Search, row_bytes: int, position_bytes: int) -> None:
    """The same for diagnostics, whose size is known only once the method has been traced."""
    needed = 2 * (search.count * row_bytes + min(search.count, POSITION_TRIALS) * position_bytes)
    if needed > (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"The diagnostics of {search.count:,} trials need about {needed / 2**30:,.1f} GiB of memory, and "
            f"{free / 2**30:,.1f} GiB are free. Name fewer of them, or lower history= or trials=."
        )


def _rows(stages: Sequence[Stage]) -> int:
    return max(max(stage.method.first_batch(0), stage.method.batch) for stage in stages)


def _batch_bytes(job: Job, stages: Sequence[Stage]) -> int:
    widest = max(job.box.dim, 1 if job.objective is None else job.objective.footprint)
    return _rows(stages) * widest * job.box.low.dtype.itemsize


def _lane_bytes(job: Job, stages: Sequence[Stage]) -> int:
    batch = _rows(stages) * job.box.dim * job.box.low.dtype.itemsize
    samples = 2 * len(job.rules.grid) if any(stage.watched for stage in stages) else 0
    return (_ARRAYS + samples) * batch + 2 * _batch_bytes(job, stages)


def _memory(device: Any) -> int:
    return (device.memory_stats() or {}).get("bytes_limit", 2**32)


def _power_of_two_below(number: int) -> int:
    return 1 << (max(number, 1).bit_length() - 1)
