"""The batch group: the kinds whose pods run to an end."""
