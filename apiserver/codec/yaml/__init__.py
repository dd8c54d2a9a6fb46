"""YAML as Kubernetes reads and writes it: version 1.1, with Go's idea of what is a number.

libyaml parses and emits. Values are turned into its events and back here, without recursion.
Most servers never meet any YAML, so PyYAML is imported with the first document.
"""

from collections.abc import Iterator
from typing import Any


def decode(raw: bytes, repeated: list[str] | None = None) -> Any:
    """The first document, as in a request's body. Raises DecodeError."""
    return next(_documents(raw, repeated), None)


def decode_all(raw: bytes | str, repeated: list[str] | None = None) -> list[Any]:
    """Every document, None for an empty one. Adds the keys given twice to `repeated`. Raises DecodeError."""
    return list(_documents(raw, repeated))


def encode(value: Any) -> bytes:
    """No marker ends the document, so the text of one list or mapping can be followed by more of it."""
    from apiserver.codec.yaml.encoder import document

    return document(value)


def _documents(raw: bytes | str, repeated: list[str] | None) -> Iterator[Any]:
    from apiserver.codec.yaml.decoder import documents

    return documents(raw, repeated)
