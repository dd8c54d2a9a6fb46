"""Requests for tokens, and reviews of who holds one."""
