"""Reads the configurations of authentication and of authorization, as strictly as kube-apiserver does."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from apiserver.auth.keys import read_file
from apiserver.codec import DecodeError, yaml
from apiserver.config import StartupError


class Strict(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    pass


Document = TypeVar("Document", bound=Strict)


def read_strictly(path: Path, kind: type[Document]) -> Document:
    """Raises StartupError."""
    try:
        document = yaml.decode(read_file(path))
        if document is None:
            raise StartupError(f"{path} is empty")
        return msgspec.convert(_without_nulls(document), kind)
    except (DecodeError, msgspec.ValidationError) as error:
        raise StartupError(f"{path}: {error}") from None


def _without_nulls(value: Any) -> Any:
    """A suite that writes the file from Go's types has a null for each empty list."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
