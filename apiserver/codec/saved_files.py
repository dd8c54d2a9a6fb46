"""Decodes YAML and JSON files as people save them: in any Unicode encoding, with any line ends, or joined into one."""

import json
import re
from typing import Any

from apiserver.codec import DecodeError, yaml
from apiserver.codec import json as go_json

_NOT_SPACE = re.compile(r"\S")
_COMMON_MISTAKES = (
    ("^```", "is a Markdown fence"),
    (":\u00a0|^ *\u00a0", "has a no-break space"),
    ("^ *\t", "is indented with a tab"),
    ("^ *//", "is a comment, which JSON does not have"),
)


def as_text(raw: bytes) -> str:
    """Raises DecodeError."""
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise DecodeError(f"line {line} is not valid {encoding.upper()}; save the file as UTF-8") from None


def all_documents(content: bytes | str, repeated: list[str] | None = None) -> list[Any]:
    """Each document's value, None for an empty one. Adds the keys given twice to `repeated`. Raises DecodeError."""
    text = content if isinstance(content, str) else as_text(content)
    # Files that were joined into one keep their byte order marks, at the starts of lines.
    text = re.sub("(?m)^\ufeff+", "", text).rstrip("\x1a")
    try:
        return _json_stream(text, repeated) or yaml.decode_all(text, repeated)
    except DecodeError as error:
        raise DecodeError(f"{error}{_likely_cause(text)}") from None


def documents(content: bytes | str, repeated: list[str] | None = None) -> list[Any]:
    """As `all_documents`, without the empty ones."""
    return [value for value in all_documents(content, repeated) if value is not None]


def without_nulls(value: Any) -> Any:
    """As in Go, a bare `key:` is the same as no key. Go also writes a null for each empty list."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def _likely_cause(text: str) -> str:
    """The parser's own message does not name these mistakes, and an editor does not show them."""
    for pattern, cause in _COMMON_MISTAKES:
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f" (line {line} {cause})"
    return ""


def _json_stream(text: str, repeated: list[str] | None) -> list[Any] | None:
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
