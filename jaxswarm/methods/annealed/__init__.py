"""The two-phase annealed particle swarm."""
