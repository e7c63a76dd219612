"""A study's folder. Files appear whole or not at all, and none is ever changed, so writers need no lock.

manifest.json                      what the study is
runs/TRIALS-DIGEST.json            how many trials each call asked for, and on what software and device
parts/mM-pP-START-STOP.parquet     trials START to STOP - 1 of method M on problem P
"""

import json
import os
import re
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from jaxswarm.engine.files import write_atomically
from jaxswarm.studies.storing.manifest import FORMAT, FORMAT_VERSION, Environment, Manifest

Cell = tuple[int, int]  # Indices of a method and a problem in the manifest.

_PART_NAME = re.compile(r"m(\d+)-p(\d+)-(\d+)-(\d+)\.parquet")
_RUN_NAME = re.compile(r"(\d+)-[0-9a-f]{8}\.json")


class Part(NamedTuple):
    """A file, and the trials that are taken from it."""

    path: Path
    first: int  # The trial in the file's first row.
    trials: range

    def read(self, columns: list[str]) -> pa.Table:
        with self._opened() as file:
            return (
                file.read(columns, use_threads=False)
                .select(columns)
                .slice(self.trials.start - self.first, len(self.trials))
            )

    def matrix(self, column: str) -> np.ndarray:
        """A column that holds a list for each trial, as (trials, entries)."""
        return self.read([column])[column].combine_chunks().flatten().to_numpy().reshape(len(self.trials), -1)

    def notes(self) -> dict:
        """What holds for the whole file."""
        with self._opened() as file:
            return json.loads(file.metadata.metadata[b"jaxswarm"])

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
                if file.metadata.num_rows < self.trials.stop - self.first:
                    raise ValueError("it lacks trials that its name promises")
                yield file
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
            raise ValueError(
                f"{self.path} cannot be read ({error}). Delete it and run the study again, which recomputes its trials."
            ) from error


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._path = self.folder / "manifest.json"
        self.manifest = _read_manifest(self._path)
        self._claimed = self._path.read_bytes()

    @classmethod
    def create(cls, folder: str | os.PathLike[str], manifest: Manifest) -> "Store":
        """Start a study in the folder, or open the one that is there, whichever study that is."""
        return cls._claiming(folder, manifest.to_json().encode())

    @classmethod
    def _claiming(cls, folder: str | os.PathLike[str], manifest: bytes) -> "Store":
        path = Path(folder).expanduser() / "manifest.json"
        if not path.exists():
            _claim(path, manifest)
        return cls(folder)

    def record_run(self, trials: int, environment: Environment) -> None:
        data = json.dumps(asdict(environment), indent=2).encode()
        path = self.folder / "runs" / f"{trials}-{zlib.crc32(data):08x}.json"
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)

    def runs(self) -> list[tuple[int, Environment]]:
        return [(int(name[1]), _read_run(path)) for path, name in self._list("runs", _RUN_NAME)]

    def write(self, cell: Cell, trials: range, table: pa.Table, notes: dict) -> None:
        sink = pa.BufferOutputStream()
        metadata = {"jaxswarm": json.dumps({"version": FORMAT_VERSION, **notes})}
        pq.write_table(table.replace_schema_metadata(metadata), sink, compression="zstd", write_page_checksum=True)
        name = f"m{cell[0]}-p{cell[1]}-{trials.start:07d}-{trials.stop:07d}.parquet"
        self._keep_claim()
        self._add(self.folder / "parts" / name, sink.getvalue().to_pybytes())

    def _keep_claim(self) -> None:
        """Another process may have released the folder, or someone may have emptied it for another study."""
        if not self._path.exists():
            _link(self._path, self._claimed)
        if self._path.read_bytes() != self._claimed:
            raise ValueError(f"Another study has taken the place of this one in {self.folder}. Choose another folder.")

    def release_if_empty(self) -> bool:
        """Take back the claim on a folder that holds no trials, so that a corrected call may use it."""
        if self._list("parts", _PART_NAME):
            return False
        for path in [*(path for path, _ in self._list("runs", _RUN_NAME)), self._path]:
            path.unlink(missing_ok=True)
        return True

    def copy_to(self, folder: str | os.PathLike[str]) -> "Store":
        """Add this study's files to a folder that is new or holds the same study."""
        copy = Store._claiming(folder, self._claimed)
        if copy.manifest != self.manifest:  # Parts go by their place in the manifest.
            raise FileExistsError(f"{folder} holds another study, or another run of this one. Choose a new folder.")
        for name, content in self.files().items():
            self._add(copy.folder / name, content)
        return copy

    def files(self) -> dict[str, bytes]:
        """The whole study, by the names of its files inside the folder."""
        paths = [self._path, *(path for path, _ in self._list("runs", _RUN_NAME) + self._list("parts", _PART_NAME))]
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def parts(self, trials: int) -> dict[Cell, list[Part]]:
        """Each cell's parts in order, cut so that every stored trial under `trials` comes exactly once."""
        files = [([*map(int, name.groups())], path) for path, name in self._list("parts", _PART_NAME)]
        found: dict[Cell, list[Part]] = defaultdict(list)
        for (method, problem, start, stop), path in sorted(files):
            earlier = found[method, problem]
            if new := range(max(start, earlier[-1].trials.stop if earlier else 0), min(stop, trials)):
                earlier.append(Part(path, start, new))
        return {cell: found[cell] for cell in self.manifest.cells()}

    def _list(self, subfolder: str, pattern: re.Pattern[str]) -> list[tuple[Path, re.Match[str]]]:
        paths = sorted((self.folder / subfolder).glob("*"))
        return [(path, name) for path in paths if (name := pattern.fullmatch(path.name))]

    @staticmethod
    def _add(path: Path, data: bytes) -> None:
        if not path.exists():
            write_atomically(path, data)


def gaps(parts: list[Part], wanted: range) -> list[range]:
    """The stretches of `wanted` that no part holds."""
    starts = [wanted.start, *(part.trials.stop for part in parts)]
    stops = [*(part.trials.start for part in parts), wanted.stop]
    spans = (range(max(a, wanted.start), min(b, wanted.stop)) for a, b in zip(starts, stops, strict=True))
    return [span for span in spans if span]


def _claim(path: Path, manifest: bytes) -> None:
    if path.parent.is_file():
        raise ValueError(f"{path.parent} is a file. A study needs a folder.")
    if any((path.parent / "parts").glob("m*.parquet")) and not path.exists():
        raise ValueError(f"{path.parent} has results but no {path.name}. Put it back, or choose another folder.")
    _link(path, manifest)


def _link(path: Path, manifest: bytes) -> None:
    """Write the manifest unless another process gets there first."""
    draft = path.with_name(f".manifest-{uuid.uuid4().hex}")
    write_atomically(draft, manifest)
    try:
        os.link(draft, path)  # Unlike a rename, this fails if the name is taken.
    except OSError:
        if not path.exists():  # Some network drives have no hard links.
            draft.rename(path)
    draft.unlink(missing_ok=True)


def _read_run(path: Path) -> Environment:
    try:
        return TypeAdapter(Environment).validate_json(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged. Delete it: it holds no trials, only the versions of one call.") from error


def _read_manifest(path: Path) -> Manifest:
    if not path.is_file():
        raise FileNotFoundError(f"{path.parent} is not a study: it has no {path.name}. Give the folder passed as out.")
    try:
        found = json.loads(path.read_bytes())
        if found["format"] != FORMAT:
            raise ValueError(f"Its format is {found['format']!r}.")
        if found["version"] <= FORMAT_VERSION:
            return Manifest.from_dict(found)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged, or is not a study's manifest. Choose another folder.") from error
    raise ValueError(
        f"{path} has format {found['version']}, and this release reads {FORMAT_VERSION}. Upgrade jaxswarm."
    )
