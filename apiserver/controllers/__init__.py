"""Controllers that run inside the server. They learn of changes from the cachers, and write through the registry."""
