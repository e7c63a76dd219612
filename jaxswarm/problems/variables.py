"""The kinds of variable that a space is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Real:
    """Real numbers from `low` to `high`, which may be arrays. With `log`, each decade is searched alike."""

    low: Any
    high: Any
    shape: int | tuple[int, ...] | None = None
    log: bool = False


@dataclass(frozen=True, eq=False)
class Int:
    """Whole numbers from `low` to `high`, both included and as likely as any between."""

    low: Any
    high: Any
    shape: int | tuple[int, ...] | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    """One of `options`: numbers, or under a host objective anything at all. Neighbours in the list count as near."""

    options: Sequence[Any]
    shape: int | tuple[int, ...] | None = None
