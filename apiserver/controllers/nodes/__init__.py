"""Simulated nodes, and the scheduler that places pods on nodes."""
