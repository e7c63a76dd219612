"""Comparisons over many trials, with their store, statistics, plots and reports."""
