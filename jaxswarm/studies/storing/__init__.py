"""A study's record and its folder."""
