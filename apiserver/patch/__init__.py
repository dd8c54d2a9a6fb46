"""Patches, as plain functions from a document and a patch to a document."""


class PatchError(Exception):
    """The patch is well-formed JSON, but cannot be applied."""


class TooCostlyError(PatchError):
    """The patch asks for more work than a limit allows."""
