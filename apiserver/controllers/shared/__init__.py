"""What the controllers of workloads have in common."""
