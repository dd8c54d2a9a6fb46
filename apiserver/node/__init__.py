"""The kubelet of the simulated nodes: one state machine for a pod, and the runtimes that it drives."""
