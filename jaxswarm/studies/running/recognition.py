"""The check that a call asks for the study that a folder holds, so that only like trials are pooled."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

import jaxswarm
from jaxswarm.api import auto
from jaxswarm.api.methods import flattened
from jaxswarm.engine.programs import precision
from jaxswarm.problems.identity import Scored, Subject
from jaxswarm.problems.problem import Problem
from jaxswarm.studies.running import format_1
from jaxswarm.studies.running.entries import Entries
from jaxswarm.studies.storing.manifest import Manifest, MethodRecord, ProblemKey, ProblemRecord
from jaxswarm.studies.storing.store import Part, Store, gaps

_MOST_REASONS = 5
_RULES = ("optimum", "max_evals", "noisy", "gradients")


def require_same(
    store: Store, asked: Manifest, entries: Entries, subjects: dict[ProblemKey, Subject], trials: int
) -> None:
    """The order of methods and problems does not count."""
    if reasons := list(_layout_changes(store.manifest, asked)) or list(_changes(store, asked, entries, subjects)):
        raise ValueError(
            f"{store.folder} holds a study with other settings: {'; '.join(reasons[:_MOST_REASONS])}. Nothing was "
            "changed. Repeat its settings to resume or extend it, or choose another folder."
        )
    unfinished = {cell[0] for cell, parts in store.parts(trials).items() if gaps(parts, range(trials))}
    revisions = {record.label: record.identity.revisions for record in asked.methods}
    for record in (store.manifest.methods[index] for index in sorted(unfinished)):
        if change := revision_change(record, revisions[record.label]):
            raise ValueError(
                f"{store.folder} cannot take more trials: {change}, so the two cannot be pooled. Nothing was "
                "changed. Study.load still opens it. For new trials, choose another folder."
            )


def method_changes(stored: MethodRecord, asked: MethodRecord, method: Any) -> list[str]:
    reasons = stored.identity.other_settings(asked.identity) or stored.identity.edits(asked.identity)
    if not reasons and stored.format_1 is not None:
        reasons = format_1.method_changes(stored.format_1, method)
    return [f"{stored.label}'s {reason}" for reason in reasons]


def problem_changes(
    stored: ProblemRecord, asked: ProblemRecord, problem: Problem, subject: Subject, parts: list[Part]
) -> list[str]:
    rules = ({name: getattr(record, name) for name in _RULES} for record in (stored, asked))
    if reasons := list(_other_values(f"{stored.name}'s ", *rules)):
        return reasons
    with precision(subject.space.dtype):
        if stored.format_1 is None:
            reasons = subject.changes(stored.identity, _best(parts))
        else:
            reasons = format_1.problem_changes(stored.format_1, problem, subject, _best(parts))
    return [f"in {stored.name}, {reason}" for reason in reasons]


def revision_change(record: MethodRecord, revisions: dict[str, int]) -> str | None:
    """In words, how the revisions that made a method's trials differ from these."""
    for name, now in revisions.items():
        if (then := record.identity.revisions.get(name, 1)) != now:
            return f"{record.label}'s trials are of revision {then} of {name}, which is now at revision {now}"
    return None


def current_revisions(record: MethodRecord) -> dict[str, int]:
    """Of those classes in a stored method that are the library's."""
    names = [name for path, name in flattened(record.settings).items() if path.rpartition(".")[2] == "class"]
    own = [name for name in names if name in dir(jaxswarm) and name not in record.identity.reach.data]
    found = {name: getattr(getattr(jaxswarm, name), "revision", 1) for name in own}
    return found | ({"auto": auto.REVISION} if "auto" in names else {})


def _layout_changes(stored: Manifest, asked: Manifest) -> Iterator[str]:
    yield from _other_values("", asdict(stored.settings), asdict(asked.settings))
    labels = [[record.label for record in manifest.methods] for manifest in (stored, asked)]
    keys = [[record.key for record in manifest.problems] for manifest in (stored, asked)]
    if set(labels[0]) != set(labels[1]):
        yield f"the methods are {labels[0]} there and {labels[1]} here"
    if set(keys[0]) != set(keys[1]):
        yield f"the problems (name, dim, instance) are {keys[0]} there and {keys[1]} here"


def _changes(store: Store, asked: Manifest, entries: Entries, subjects: dict[ProblemKey, Subject]) -> Iterator[str]:
    methods = {record.label: record for record in asked.methods}
    problems = {record.key: record for record in asked.problems}
    for method in store.manifest.methods:
        yield from method_changes(method, methods[method.label], entries.methods[method.label])
    stored = store.parts(2**63)
    for index, record in enumerate(store.manifest.problems):
        key, parts = record.key, [part for method in range(len(methods)) for part in stored[method, index][:1]]
        yield from problem_changes(record, problems[key], entries.problems[key], subjects[key], parts)


def _best(parts: list[Part]) -> Scored | None:
    """The best point that these parts hold. Only those of a host objective hold any."""
    found = [notes["best"] for part in parts if "best" in (notes := part.notes())]
    if not found:
        return None
    best = min(found, key=lambda each: each["scores"][::-1])
    return np.array([best["point"]]), np.array([best["scores"]])


def _other_values(owner: str, stored: dict[str, Any], asked: dict[str, Any]) -> Iterator[str]:
    for name in stored:
        if stored[name] != asked[name]:
            yield f"{owner}{name} is {stored[name]!r} there and {asked[name]!r} here"
