"""metrics.k8s.io, as metrics-server serves it. A server has it only with simulated nodes."""
