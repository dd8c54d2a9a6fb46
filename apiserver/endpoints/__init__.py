"""The API over HTTP: connections, routes, negotiation, verbs, discovery, health and /debug."""
