"""Reviews of what a user may do."""
