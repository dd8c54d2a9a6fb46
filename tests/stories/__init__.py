"""Plays seeded stories of pods and workloads on a real cluster and on this server, and compares what a watcher sees."""
