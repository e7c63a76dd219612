"""Coefficients that change as the budget is spent."""

import dataclasses
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np

from jaxswarm.core.hooks import call_hook

T = TypeVar("T")


def is_coefficient(field: dataclasses.Field) -> bool:
    return "range" in field.metadata and not field.metadata.get("static")


def takes_a_pair(field: dataclasses.Field) -> bool:
    """Whether a pair is a (first, last) schedule, because the method gives it no meaning of its own."""
    return is_coefficient(field) and field.metadata["shapes"] == ((),)


def resolved(settings: T, progress: Any) -> T:
    """The settings once this share of the budget is spent. Without schedules they are the same object."""
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(settings):  # type: ignore[arg-type]
        value = getattr(settings, field.name)
        if is_coefficient(field) and callable(value):
            changes[field.name] = jnp.asarray(call_hook(value, progress), jnp.result_type(float, progress))
        elif takes_a_pair(field) and (len(value) == 2 if isinstance(value, tuple | list) else np.ndim(value) == 1):
            changes[field.name] = value[0] + progress * (value[1] - value[0])
        elif dataclasses.is_dataclass(value) and hasattr(value, "ask"):
            changes |= {} if (inner := resolved(value, progress)) is value else {field.name: inner}
    return dataclasses.replace(settings, **changes) if changes else settings  # type: ignore[type-var]
