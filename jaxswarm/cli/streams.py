"""Results go to standard output, and everything else to standard error."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

_STDOUT, _STDERR = 1, 2


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Give the only stream that reaches standard output. What a user's code prints goes to standard error.

    The descriptor is diverted too, for the sake of compiled code and of programs that an objective starts.
    """
    sys.stdout.flush()
    with open(os.dup(_STDOUT), "w", encoding="utf-8") as reserved:
        os.dup2(_STDERR, _STDOUT)
        try:
            with redirect_stdout(sys.stderr):
                yield reserved
        finally:
            sys.stdout.flush()
            os.dup2(reserved.fileno(), _STDOUT)
            atexit.register(os.dup2, _STDERR, _STDOUT)  # C and Fortran empty their buffers only at exit.
