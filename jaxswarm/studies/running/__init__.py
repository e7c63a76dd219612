"""Decide which trials a study lacks, and run them."""
