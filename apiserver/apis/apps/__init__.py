"""The apps group: the kinds that keep pods running."""
