"""The Adaptive Intelligence Optimizer: two populations steered by learning automata."""
