"""The L-SHADE family: differential evolution that adapts to its successes, with a population that shrinks."""
