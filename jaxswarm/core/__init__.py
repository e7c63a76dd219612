"""The method protocol, the one step, random numbers and the ordering of scores."""
