"""Answers reads and watches from memory, and from storage when memory cannot."""
