"""The protocols through which the parts of a server use the API, and what is built on them."""
