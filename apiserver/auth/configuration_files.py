"""Reads the configurations of authentication and of authorization, as strictly as kube-apiserver does."""

import logging
from pathlib import Path
from typing import TypeVar

import msgspec

from apiserver.codec import DecodeError, saved_files
from apiserver.config import StartupError
from apiserver.files import read_file

log = logging.getLogger(__name__)


class Strict(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    pass


Document = TypeVar("Document", bound=Strict)


def read_strictly(path: Path, kind: type[Document]) -> Document:
    """Raises StartupError."""
    repeated: list[str] = []
    try:
        documents = saved_files.documents(read_file(path), repeated)
        if not documents:
            raise StartupError(f"{path} is empty")
        if repeated:
            raise StartupError(f"{path}: the key {repeated[0]!r} is given twice")
        if len(documents) > 1:
            log.warning("%s has %d documents, and only the first is read", path, len(documents))
        return msgspec.convert(saved_files.without_nulls(documents[0]), kind)
    except (DecodeError, msgspec.ValidationError) as error:
        raise StartupError(f"{path}: {error}") from None
