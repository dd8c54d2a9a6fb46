"""Answers a test's questions about its cluster from the journal, for the fixture and for /debug."""
