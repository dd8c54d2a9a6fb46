"""YAML as Kubernetes reads and writes it: version 1.1, with Go's idea of what is a number."""

import base64
import math
import re
from dataclasses import dataclass
from typing import Any

import yaml

from apiserver.codec import DEEPEST_NESTING, DecodeError

# What aliases may add to a document, in values and bytes of text. A few hundred bytes of them can stand for gigabytes.
MOST_ALIASED = 3 * 1024 * 1024
_VALUE_WEIGHT = 8
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"], False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][\da-fA-F]{1,16}|0[bB][01]{1,64}|0[oO]?[0-7]{0,22}|[1-9]\d{0,19})", re.ASCII)
_FLOAT = re.compile(r"[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_MERGE: Any = object()
_NO_KEY: Any = object()


def decode(raw: bytes, repeated: list[str] | None = None) -> Any:
    """The first document, as in a request's body."""
    documents = decode_all(raw, repeated)
    return documents[0] if documents else None


def decode_all(raw: bytes | str, repeated: list[str] | None = None) -> list[Any]:
    """Every document, None for an empty one. Adds the keys given twice to `repeated`. Raises DecodeError."""
    builder = _Builder([] if repeated is None else repeated)
    try:
        for event in yaml.parse(raw, Loader=_Loader):
            try:
                builder.take(event)
            except ValueError as error:
                raise DecodeError(f"yaml: line {event.start_mark and event.start_mark.line + 1}: {error}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise DecodeError(f"yaml: {line}{error.problem}") from None
    except yaml.YAMLError as error:
        raise DecodeError(f"yaml: {' '.join(str(error).split())}") from None
    return builder.documents


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.fullmatch(r"[-+]?0\d+", digits) else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"JSON has no way to say {text}")
    return text


def _scalar(event: Any) -> Any:
    tag = (event.tag or "").removeprefix(_TAG)
    if tag == "binary":
        return base64.b64decode(event.value).decode(errors="replace")
    if tag in ("int", "float", "bool", "null") or (not tag and not event.style):
        return _MERGE if event.value == "<<" else _plain(event.value)
    return event.value


@dataclass
class _Node:
    value: Any
    anchor: str | None = None
    weight: int = _VALUE_WEIGHT
    height: int = 0
    key: Any = _NO_KEY
    own_keys: set[str] | None = None


class _Builder:
    """Builds values from parser events without recursion, weighing each alias before it is used."""

    def __init__(self, repeated: list[str]) -> None:
        self.documents: list[Any] = []
        self._repeated = repeated
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0

    def take(self, event: Any) -> None:
        if isinstance(event, yaml.ScalarEvent):
            self._finish(_Node(_scalar(event), event.anchor, _VALUE_WEIGHT + len(event.value)))
        elif isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            self._open.append(_Node({} if is_mapping else [], event.anchor, own_keys=set() if is_mapping else None))
            self._check_depth(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._finish(self._open.pop())
        elif isinstance(event, yaml.AliasEvent):
            self._finish(self._alias(event.anchor or ""))

    def _check_depth(self, height: int) -> None:
        if len(self._open) + height > DEEPEST_NESTING:
            raise ValueError(f"the document nests more than {DEEPEST_NESTING} levels deep")

    def _alias(self, name: str) -> _Node:
        if not (node := self._anchors.get(name)):
            raise ValueError(f"unknown anchor {name!r} referenced")
        self._aliased += node.weight
        if self._aliased > MOST_ALIASED:
            raise ValueError("document contains excessive aliasing")
        self._check_depth(node.height)
        return _Node(_copy(node.value), None, node.weight, node.height)

    def _finish(self, node: _Node) -> None:
        if node.anchor:
            self._anchors[node.anchor] = node
        parent = self._open[-1] if self._open else None
        if parent:
            parent.weight += node.weight
            parent.height = max(parent.height, node.height + 1)
        if parent and parent.own_keys is not None and parent.key is _NO_KEY:
            parent.key = _key(node.value)
            return
        value = "<<" if node.value is _MERGE else node.value
        if not parent:
            self.documents.append(value)
        elif parent.own_keys is None:
            parent.value.append(value)
        else:
            self._set(parent, parent.own_keys, value)

    def _set(self, mapping: _Node, own_keys: set[str], value: Any) -> None:
        key, mapping.key = mapping.key, _NO_KEY
        if key is not _MERGE:
            if key in own_keys:
                self._repeated.append(key)
            own_keys.add(key)
            mapping.value[key] = value
            return
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise ValueError("map merge requires map or sequence of maps as the value")
            mapping.value.update(source)


def _key(value: Any) -> Any:
    if value is None or isinstance(value, (dict, list)):
        raise ValueError("a key must be a string, a number or a boolean")
    return str(value).lower() if isinstance(value, (bool, int, float)) else value


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        reads_back = not _NOT_FINITE.fullmatch(text) and _plain(text) == text
        reads_back = reads_back and self.resolve(yaml.ScalarNode, text, (True, False)) == _TAG + "str"
        return self.represent_scalar(_TAG + "str", text, style="|" if "\n" in text else None if reads_back else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def encode(value: Any) -> bytes:
    text: str = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=True)
    return text.encode()
