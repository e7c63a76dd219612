"""Summaries, tests and ranks of a study's trials."""
