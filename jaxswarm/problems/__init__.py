"""Spaces, objectives, constraints and benchmark functions."""
