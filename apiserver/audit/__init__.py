"""The audit log: a policy says how much of each request is recorded, and its events go to a file."""
