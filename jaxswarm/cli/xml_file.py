"""The XML of AIO's author: one <algorithm> is plain PSO, and two are AIO's populations."""

from typing import Any
from xml.etree import ElementTree

from jaxswarm.cli.schema import MAX_COUNT, Configuration, Settings, Variant, method_settings, normalised, validated
from jaxswarm.core.checks import suggest
from jaxswarm.methods.aio.method import AIO

# Each element, and the setting whose rule it must meet: one of the run's, or one of AIO's.
ELEMENTS = {
    "max_iteration": "max_evals",
    "dimension": "dim",
    "population": "particles",
    "tdr_factor": "tdr_factor",
    "acceleration_coefficient_1": "cognitive",
    "acceleration_coefficient_2": "social",
    "maximum_weight": "inertia",
    "minimum_weight": "inertia",
    "elite_factor": "elite_factor",
}
_SHARED = ("max_iteration", "dimension", "population", "tdr_factor")
_ORDINALS = ("first", "second")

Population = dict[str, Any]


def parse(data: bytes) -> Configuration:
    algorithms = _algorithms(data)
    populations = [_population(element, ordinal) for element, ordinal in zip(algorithms, _ORDINALS, strict=False)]
    shared, method = _shared(populations), "aio" if len(populations) == 2 else "pso"
    flights = [_flight(population) for population in populations]
    both = {key: (flights[0][key], flights[-1][key]) for key in flights[0]}
    # Equal pairs become single values, so that the file gives the same study as the same settings in TOML.
    aio = {key: first if first == second else (first, second) for key, (first, second) in both.items()}
    aio["tdr_factor"] = shared.get("tdr_factor", AIO.tdr_factor)
    pso = {key: value for key, value in flights[0].items() if key != "elite_factor"}
    run = {"dim": shared.get("dimension"), "particles": shared.get("population"), "max_evals": _budget(method, shared)}
    settings = validated(Settings, {"methods": method} | {key: value for key, value in run.items() if value})
    # Both methods get their settings, so that --method can run the other one on the same file.
    variants = {name: Variant(name, method_settings(name, given)) for name, given in [("pso", pso), ("aio", aio)]}
    return Configuration(settings, variants)


def _algorithms(data: bytes) -> list[ElementTree.Element]:
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"The file is not well-formed XML: {error}.") from None
    algorithms = [root] if _tag(root).lower() == "algorithm" else list(root)
    for element in algorithms:
        if _tag(element).lower() != "algorithm":
            raise ValueError(f"<{_tag(root)}> can hold only <algorithm> elements, but it holds <{_tag(element)}>.")
    if len(algorithms) not in (1, 2):
        raise ValueError(f"There must be one <algorithm> for PSO or two for AIO, but there are {len(algorithms)}.")
    return algorithms


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _population(algorithm: ElementTree.Element, ordinal: str) -> Population:
    try:
        for attribute in algorithm.attrib:
            if attribute.lower() != "name" and not attribute.startswith("{"):
                raise ValueError(f"The attribute {attribute} means nothing here. Settings are elements.")
        elements = normalised((_tag(element), element) for element in algorithm)
        return {tag: _value(tag, element) for tag, element in elements.items()}
    except ValueError as error:
        raise ValueError(f"In the {ordinal} <algorithm>: {error}") from None


def _value(tag: str, element: ElementTree.Element) -> Any:
    if tag not in ELEMENTS:
        raise ValueError(f"There is no element <{tag}>. {suggest(tag, ELEMENTS)}")
    if len(element):
        raise ValueError(f"<{tag}> should hold only a number, but it holds <{_tag(element[0])}>.")
    key, text = ELEMENTS[tag], (element.text or "").strip()
    if key not in Settings.model_fields:
        return method_settings("aio", {key: text}, lambda _: f"<{tag}>")[key]
    value = getattr(validated(Settings, {key: text}, lambda _: f"<{tag}>"), key)
    return value[0] if key == "dim" else value


def _shared(populations: list[Population]) -> dict[str, int]:
    for tag in _SHARED:
        first, second = (population.get(tag, "missing") for population in (populations[0], populations[-1]))
        if first != second:
            raise ValueError(
                f"AIO's two populations must agree in <{tag}>, but it is {first} in the first <algorithm> "
                f"and {second} in the second."
            )
    return {tag: populations[0][tag] for tag in _SHARED if tag in populations[0]}


def _flight(population: Population) -> dict[str, Any]:
    """The settings that each population has for itself."""
    first, last = population.get("maximum_weight", AIO.inertia[0]), population.get("minimum_weight", AIO.inertia[1])
    if first < last:
        raise ValueError(f"<maximum_weight> is {first}, which is less than <minimum_weight>, {last}.")
    tags = ("acceleration_coefficient_1", "acceleration_coefficient_2", "elite_factor")
    return {"inertia": (first, last)} | {ELEMENTS[t]: population.get(t, getattr(AIO, ELEMENTS[t])) for t in tags}


def _budget(method: str, shared: dict[str, int]) -> int | None:
    """What <max_iteration> iterations cost. Each of AIO's sub-swarms scores positions and personal bests."""
    if "max_iteration" not in shared:
        return None
    groups = min(shared.get("tdr_factor", AIO.tdr_factor), shared.get("dimension", Settings().dim[0]))
    batches = 2 * groups if method == "aio" and groups > 1 else 1
    budget = shared["max_iteration"] * shared.get("population", AIO.particles) * batches
    if budget > MAX_COUNT:
        raise ValueError(f"<max_iteration> comes to {budget:,} evaluations a trial, but the most is {MAX_COUNT:,}.")
    return budget
