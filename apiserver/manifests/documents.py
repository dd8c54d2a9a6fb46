"""Finds the objects in manifests: YAML or JSON files, folders of them, text, or Python values."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from apiserver.codec import DecodeError, saved_files
from apiserver.codec import json as go_json
from apiserver.manifests import ManifestError
from apiserver.meta import Object
from apiserver.meta.problems import quote

log = logging.getLogger(__name__)
SUFFIXES = (".yaml", ".yml", ".json")


class Document(NamedTuple):
    # As a message names it: "app.yaml, document 2".
    origin: str
    obj: Object


def files_under(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the manifests anywhere below it, except hidden files and kustomization.yaml."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        found = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in SUFFIXES
            and file.stem.lower() != "kustomization"
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
            and not file.is_dir()
        ]
        if not found:
            raise ManifestError(f"{path}: the folder has no {', '.join(SUFFIXES)} files")
        files += found
    return list(dict.fromkeys(files))


def read_paths(paths: Iterable[Path]) -> list[Document]:
    paths = list(paths)
    documents = []
    for file in files_under(paths):
        found = read_text(_read_file(file), str(file))
        # In a folder that is normal: `helm template` leaves an empty file for a template that is switched off.
        if not found and file in paths:
            log.warning("%s holds no object", file)
        documents += found
    return documents


def read_items(file: Path) -> list[Any]:
    """For a file of settings, not of objects: each of its documents is one item, or a list of them."""
    items = []
    for value in read_values(file):
        items += value if isinstance(value, list) else [value]
    return items


def read_values(file: Path) -> list[Any]:
    """The value of each document that is not empty."""
    return [value for value in _values_in(_read_file(file), str(file)) if value is not None]


def _read_file(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ManifestError(f"{file}: {error.strerror}") from None


def read_text(text: str | bytes, source: str) -> list[Document]:
    return [
        document
        for number, value in enumerate(_values_in(text, source), 1)
        for document in _documents_in(value, f"{source}, document {number}")
    ]


def _values_in(content: str | bytes, source: str) -> list[Any]:
    repeated: list[str] = []
    try:
        values = saved_files.all_documents(content, repeated)
    except DecodeError as error:
        raise ManifestError(f"{source}: {error}") from None
    if repeated:
        raise ManifestError(f"{source}: the key {quote(repeated[0])} is given twice; is a `---` missing?")
    return values


def read_value(value: Any) -> list[Document]:
    """From Python values, which are copied and may be anything that JSON can say."""
    return list(_documents_in(go_json.deep_copy(value), "the object"))


def _documents_in(value: Any, origin: str) -> Iterator[Document]:
    """The object itself, or the items of a list."""
    if value is None or value == {}:
        return
    if isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
        # The items of a PodList do not say what they are.
        kind = value["kind"].removesuffix("List")
        implied = {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}
        value = value["items"] or []
        if isinstance(value, list):
            value = [implied | item if isinstance(item, dict) else item for item in value]
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _documents_in(item, f"{origin}, item {number}")
        return
    if not isinstance(value, dict):
        raise ManifestError(f"{origin}: {quote(value)[:80]} is not an object")
    for field in ("apiVersion", "kind"):
        if not isinstance(value.get(field), str):
            raise ManifestError(f"{origin}: {field} is missing")
    metadata = value.get("metadata")
    if not isinstance(metadata, dict):
        raise ManifestError(f"{origin}: metadata is missing")
    for field in ("name", "namespace"):
        if not isinstance(metadata.get(field) or "", str):
            raise ManifestError(f"{origin}: metadata.{field} must be a string; put it in quotes")
    yield Document(origin, value)
