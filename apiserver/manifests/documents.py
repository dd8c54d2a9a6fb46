"""Reads manifests as people save them: YAML or JSON, in any Unicode encoding, alone or in folders."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from apiserver.codec import DecodeError, yaml
from apiserver.codec import json as go_json
from apiserver.manifests import ManifestError
from apiserver.meta import Object
from apiserver.meta.problems import quote

SUFFIXES = (".yaml", ".yml", ".json")
_NOT_SPACE = re.compile(r"\S")
_MISHAPS = (
    ("^```", "is a Markdown fence"),
    (":\u00a0|^ *\u00a0", "has a no-break space"),
    ("^ *\t", "is indented with a tab"),
    ("^ *//", "is a comment, which JSON does not have"),
)


class Document(NamedTuple):
    # As a message names it: "app.yaml, document 2".
    origin: str
    obj: Object


def files_under(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the manifests anywhere below it, but for hidden ones and kustomize's own."""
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
    return [document for file in files_under(paths) for document in read_text(_read_file(file), str(file))]


def read_items(file: Path) -> list[Any]:
    """For a file of settings, not of objects: each of its documents is one item, or a list of them."""
    items = []
    for value in read_values(file):
        items += value if isinstance(value, list) else [value]
    return items


def read_values(file: Path) -> list[Any]:
    """The value of each document that is not empty."""
    return [value for value in _values_in(_read_file(file), str(file)) if value is not None]


def _read_file(file: Path) -> str:
    try:
        return _as_text(file.read_bytes(), str(file))
    except OSError as error:
        raise ManifestError(f"{file}: {error.strerror}") from None


def read_text(text: str, source: str) -> list[Document]:
    return [
        document
        for number, value in enumerate(_values_in(text, source), 1)
        for document in _documents_in(value, f"{source}, document {number}")
    ]


def _values_in(text: str, source: str) -> list[Any]:
    # Files that were joined into one keep their marks, at the starts of lines.
    text = re.sub("(?m)^\ufeff+", "", text).rstrip("\x1a")
    repeated: list[str] = []
    try:
        values = _json_stream(text, repeated) or yaml.decode_all(text, repeated)
    except DecodeError as error:
        raise ManifestError(f"{source}: {error}{_likely_cause(text)}") from None
    if repeated:
        raise ManifestError(f"{source}: the key {quote(repeated[0])} is given twice; is a `---` missing?")
    return values


def _likely_cause(text: str) -> str:
    """The parser's own words do not name these, and an editor does not show them."""
    for pattern, cause in _MISHAPS:
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f" (line {line} {cause})"
    return ""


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


def _as_text(raw: bytes, source: str) -> str:
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ManifestError(f"{source}: line {line} is not valid {encoding.upper()}; save the file as UTF-8") from None


def _json_stream(text: str, repeated: list[str]) -> list[Any] | None:
    """None unless the text is JSON values, one after another. Not all JSON is YAML."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    values = []
    position = 0
    try:
        while opening := _NOT_SPACE.search(text, position):
            _, position = json.JSONDecoder().raw_decode(text, opening.start())
            values.append(text[opening.start() : position].encode())
    except (ValueError, RecursionError):
        return None
    return [go_json.decode(value, repeated) for value in values]
