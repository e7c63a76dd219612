"""Test functions with known minima: five classic ones, and the 24 of BBOB."""

from jaxswarm.problems.benchmarks import BBOB, CLASSIC, bbob, get

__all__ = ["BBOB", "CLASSIC", "bbob", "get"]
