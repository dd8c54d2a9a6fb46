"""Defaults, validation and facts of the specs that several kinds embed. Nothing here reads or writes an object."""
