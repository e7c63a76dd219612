"""Whatever goes wrong ends in one message and a non-zero status."""

import atexit
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from jaxswarm.cli.own_code import place_of
from jaxswarm.cli.streams import note

FAILED, INTERRUPTED = 1, 130
_EXPLAINED = (ValueError, TypeError, ImportError, MemoryError, OSError)  # The library words these for users.


@contextmanager
def reported(debug: bool) -> Iterator[None]:
    interrupted = False
    # JAX leaves an interrupted compile running, and that thread aborts the process if Python shuts down under it.
    # Registered before all other exit handlers, this runs after them.
    atexit.register(lambda: os._exit(INTERRUPTED) if interrupted else None)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupted = True
        _tell("Interrupted.", interrupt)
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError as error:
        if place_of(error) is None:  # The reader has left, as `head` does, and typer ends quietly.
            raise
        _fail(error, debug)
    except (Exception, SystemExit) as error:
        _fail(error, debug)


def _fail(error: BaseException, debug: bool) -> None:
    if debug:
        raise error
    _tell(f"Error: {explain(error)}", error)
    raise typer.Exit(FAILED) from None


def _tell(message: str, error: BaseException) -> None:
    """The notes say what was kept. JAX adds some of its own, about a traceback that we do not show."""
    notes = [text for text in getattr(error, "__notes__", []) if not re.search(r"(?i)traceback|\.result|\.study", text)]
    if (study := getattr(error, "study", None)) is not None:
        folder = study.save(tempfile.mkdtemp(prefix="jaxswarm-study-"))
        notes.append(f"The finished trials are kept in {folder}. Give that as --out to resume the study.")
    note(" ".join([message, *notes]))


def explain(error: BaseException) -> str:
    text, kind = str(error).strip(), type(error).__name__
    cause = error.__cause__
    if isinstance(error, SystemExit):
        text = f'it ended the program. Put a script\'s own work under `if __name__ == "__main__":`. Status: {text}'
    if place := place_of(error):
        return f"{place}: {kind}: {text}".removesuffix(": ")
    if cause is not None and (place := place_of(cause)):
        return f"{place}: " + text.replace("pass js.external(fun)", "add --external")
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError) and not text:
        return "Out of memory. Use fewer particles, dimensions or trials."
    return text if isinstance(error, _EXPLAINED) else f"{kind}: {text} (--traceback shows where)"
