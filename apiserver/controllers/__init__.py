"""Controllers that run inside the server. They learn of changes from informers, and write through a client."""
