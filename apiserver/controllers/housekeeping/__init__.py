"""The controllers that run by default. They cost next to nothing until there is something to tidy."""
