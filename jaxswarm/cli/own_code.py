"""Load `file.py:name`, and tell which errors arose in such a file."""

import sys
import traceback
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Skip the bytecode cache, which misses an edit of the same length within the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)


def is_own(function: str) -> bool:
    """Whether this names code of the user's, and not a benchmark."""
    return ":" in function or function.lower().endswith(".py")


def split(function: str) -> tuple[Path, str]:
    file, _, name = function.rpartition(":")
    if not file or not name.strip().isidentifier():
        raise ValueError(f"{function!r} names no function. Write the file and the name in it, as file.py:name.")
    return Path(file.strip()).expanduser(), name.strip()


def load(file: Path) -> ModuleType:
    if not file.is_file():
        raise ValueError(f"There is no file {file}. Your own function is given as file.py:name.")
    path = file.resolve()
    # Last, so that the file can import its neighbours but a neighbour called random.py hides no library.
    sys.path.append(str(path.parent))
    name = _module_name(path)
    spec = spec_from_file_location(name, path, loader=_Loader(name, str(path)))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except SyntaxError as error:
        raise ValueError(f"{error.filename or file}, line {error.lineno}: {error.msg}.") from None
    return module


def _module_name(path: Path) -> str:
    """The file's own name unless that is taken, so that the workers of a process pool can import it."""
    found = find_spec(path.stem) if path.stem.isidentifier() and path.stem not in sys.modules else None
    return path.stem if found and found.origin and Path(found.origin).resolve() == path else f"_own_{len(sys.modules)}"


def public_names(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if name[0] != "_" and not isinstance(value, ModuleType)}


def place_of(error: BaseException) -> str | None:
    """The last line of a loaded file that an error passed through."""
    places = [
        f"{Path(frame.f_code.co_filename).name}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if isinstance(frame.f_globals.get("__loader__"), _Loader)
    ]
    return places[-1] if places else None
