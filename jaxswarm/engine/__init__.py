"""The loop that runs any method: counts, stop rules, tiles, devices and checkpoints."""
