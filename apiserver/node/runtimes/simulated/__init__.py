"""The simulated runtime: containers do what annotations and scripts say, and no program runs."""
