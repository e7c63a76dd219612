"""The Python loop around the compiled chunks: threads, progress, the clock, callbacks and checkpoints."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Protocol

import jax
import numpy as np

from jaxswarm.engine import checkpoint
from jaxswarm.engine.devices import cores, workers
from jaxswarm.engine.job import Search
from jaxswarm.engine.ledger import MAX_EVALS, Status
from jaxswarm.engine.programs import Program, precision
from jaxswarm.engine.progress import progress_bar
from jaxswarm.engine.table import blank_table, write_rows
from jaxswarm.engine.tiles import Tile
from jaxswarm.engine.trial import Trial

_CALLBACKS = 100  # A compiled search is shown to its callback about this often.
_CLOCK_ROUNDS = 40  # Under `max_seconds`, each tile gets about this many turns, so that all get a like share.
_SAVE_SECONDS = 0.5
_SAVE_SHARE = 0.05  # Saves are spaced out so as to take at most this share of the time.


class Driver(Protocol):
    search: Search
    threaded: bool

    def programs(self) -> Iterable[Program]: ...
    def shapes(self, stage: int, names: Any) -> Any: ...
    def advance(self, number: int, tile: Tile | None, goal: int, device: Any) -> Tile: ...
    def finished(self, tile: Tile) -> bool: ...
    def trials(self, tile: Tile) -> Trial: ...


class Run:
    """All trials of one search. A tile is waiting, or is in `going`, or has been copied into `table` and is `done`."""

    def __init__(self, driver: Driver) -> None:
        self.driver, self.search = driver, driver.search
        self.devices = (workers() if driver.threaded else jax.local_devices(backend="cpu")[:1])[: self.search.tiles]
        self._dtype = self.search.job.box.low.dtype
        self._compile()
        shapes = driver.shapes(0, [".turn"])
        lane = jax.tree.map(_one_lane, shapes) if driver.threaded else shapes.trial
        self.table = blank_table(self.search, lane)
        self.done = np.zeros(self.search.tiles, bool)
        self.going: dict[int, Tile] = {}
        self._lock, self._halt = threading.Lock(), threading.Event()
        self._deadline = math.inf
        self._checkpoint: tuple[Path, dict[str, Any]] | None = None
        self._next_look = self._next_save = self._shown = 0.0
        self._show: Callable[[float], None] = lambda amount: None

    def _compile(self) -> None:
        """Compile in other threads while this one traces. XLA releases the interpreter lock as it works."""

        def build(program: Program, device: Any) -> None:
            with precision(self._dtype):
                program.compile(device)

        with ThreadPoolExecutor(min(cores(), 8)) as pool:
            devices = set(self.devices)
            jobs = [pool.submit(build, p, d) for p in self.driver.programs() for d in devices if not p.ready(d)]
        for job in jobs:
            job.result()

    def keep_in(self, path: Path, manifest: dict[str, Any], saved: checkpoint.Saved | None) -> None:
        """Save to `path` from now on, and go on from `saved` if there is one."""
        self._checkpoint = path, manifest
        if saved is None:
            return self.save()  # A folder that cannot be written should fail now, not after hours.
        self.table, self.done = saved.tree("table", self.table), saved.tree("done", self.done)
        self.going = {}
        for number, stage, stage_over, nfev in saved.manifest["going"]:
            prefix = f"tile {number}:"
            carry = saved.tree(prefix, self.driver.shapes(stage, saved.names(prefix)))
            self.going[number] = Tile(stage, carry, stage_over, nfev)

    def save(self) -> None:
        if self._checkpoint is None:
            return
        started, (path, manifest) = time.monotonic(), self._checkpoint
        with self._lock:
            going, done = dict(self.going), self.done.copy()
        listed = [[number, tile.stage, tile.stage_over, tile.nfev] for number, tile in going.items()]
        trees = {"table": self.table, "done": done} | {f"tile {n}:": tile.carry for n, tile in going.items()}
        checkpoint.save(path, manifest | {"tile": self.search.tile, "going": listed}, trees)
        self._next_save = started + max(_SAVE_SECONDS, (time.monotonic() - started) / _SAVE_SHARE)

    def so_far(self) -> tuple[Trial, np.ndarray]:
        """The table as it stands, and which of its trials have been through all stages."""
        for number, tile in self.going.items():
            write_rows(self.table, number * self.search.tile, self.driver.trials(tile))
        return self.table, np.repeat(self.done, self.search.tile)[: self.search.count]

    def complete(self, max_seconds: float | None, callback: Callable[[], Any] | None, progress: bool | None) -> Status:
        """Run to the end, or return the reason for stopping short. The checkpoint is saved however this ends."""
        self._deadline = time.monotonic() + (math.inf if max_seconds is None else max_seconds)
        resumed_whole = self.done.all()
        with progress_bar(1, "Searching", progress) as self._show, ThreadPoolExecutor(len(self.devices)) as pool:
            try:
                if max_seconds is None and callback is None:
                    self._sweep(pool, MAX_EVALS)
                    return Status.RUNNING
                return self._in_rounds(pool, max_seconds, callback)
            finally:
                self._halt.set()
                pool.shutdown()
                if not resumed_whole:
                    self.save()

    def _in_rounds(self, pool: ThreadPoolExecutor, seconds: float | None, callback: Callable[[], Any] | None) -> Status:
        """Keep all tiles abreast, so that a callback or the clock finds every trial under way."""
        max_evals = int(self.search.job.rules.max_evals)
        longest = max_evals if callback is None else max(max_evals // _CALLBACKS, 1) if self.driver.threaded else 1
        stride = longest if seconds is None else 1
        while not self.done.all():
            started = time.monotonic()
            self._sweep(pool, min(min((tile.nfev for tile in self.going.values()), default=0) + stride, MAX_EVALS))
            if callback is not None and callback():
                return Status.CALLBACK
            if seconds is not None:
                if time.monotonic() >= self._deadline:
                    return Status.MAX_SECONDS
                growth = min(seconds / _CLOCK_ROUNDS / max(time.monotonic() - started, 1e-6), 16)
                stride = min(max(int(stride * growth), 1), longest)
        return Status.RUNNING

    def _sweep(self, pool: ThreadPoolExecutor, goal: int) -> None:
        """Bring every tile to `goal` evaluations. This thread works too, and between chunks it attends to the rest."""
        numbers, count = np.flatnonzero(~self.done).tolist(), len(set(self.devices))
        # A tile keeps to one device, and the threads of that device share a queue.
        queues = [iter([number for number in numbers if number % count == place]) for place in range(count)]
        shares = [(queues[thread % count], device) for thread, device in enumerate(self.devices)]
        others = [pool.submit(self._work, *share, goal, lambda: None) for share in shares[1:]]
        self._work(*shares[0], goal, self._attend)
        while wait(others, timeout=0.1).not_done:
            self._attend()
        for other in others:
            other.result()

    def _work(self, numbers: Iterable[int], device: Any, goal: int, attend: Callable[[], None]) -> None:
        with precision(self._dtype):
            for number in numbers:
                while not self._halt.is_set() and self._wants_more(number, goal):
                    self.put(number, self.driver.advance(number, self.going.get(number), goal, device))
                    attend()

    def _wants_more(self, number: int, goal: int) -> bool:
        tile = self.going.get(number)
        return not self.done[number] and (tile is None or (tile.nfev < goal and time.monotonic() < self._deadline))

    def put(self, number: int, tile: Tile) -> None:
        if finished := self.driver.finished(tile):
            write_rows(self.table, number * self.search.tile, self.driver.trials(tile))
        with self._lock:
            self.going[number] = tile
            if finished:
                self.done[number] = True
                del self.going[number]

    def _attend(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + 0.05
        with self._lock:
            spent = sum(tile.nfev for tile in self.going.values())
        share = (np.count_nonzero(self.done) + spent / int(self.search.job.rules.max_evals)) / len(self.done)
        self._show(max(share - self._shown, 0))
        self._shown = max(share, self._shown)
        if time.monotonic() >= self._next_save:
            self.save()


def _one_lane(leaf: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype)
