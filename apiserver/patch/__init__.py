"""Patches, as plain functions from a document and a patch to a document."""


class PatchError(Exception):
    """The patch is well-formed JSON, but cannot be applied."""


class TooCostlyError(PatchError):
    """The patch asks for more work than a limit allows."""


class FailedTestError(PatchError):
    """A JSON patch's `test` operation found another value."""


class ShapeError(PatchError):
    """A value cannot be divided into the fields that managers own."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.why = why
        self.path = ""

    def under(self, step: str) -> "ShapeError":
        self.path = step + self.path
        return self

    def __str__(self) -> str:
        return f"{self.path}: {self.why}" if self.path else self.why
