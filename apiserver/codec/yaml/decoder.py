"""Builds values from libyaml's events, weighing each alias before it is used."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import yaml

from apiserver.codec import DEEPEST_NESTING, MOST_REPEATS_NAMED, MOST_VALUES, TOO_DEEP, DecodeError, TooManyValuesError
from apiserver.codec.json import deep_copy
from apiserver.codec.yaml.scalars import value_of

# What aliases may add to a document, in values and bytes of text. A few hundred bytes of them can stand for gigabytes.
MOST_ALIASED = 3 * 1024 * 1024
_VALUE_WEIGHT = 8
# libyaml compares each %TAG directive with all the others, and copies its prefix into each tag that uses it.
_TAG_DIRECTIVE = re.compile("[\n\r\x85\u2028\u2029]%TAG")
_MOST_TAG_DIRECTIVES = 100
_LONGEST_TAG = 1000
_STANDARD_TAGS = "tag:yaml.org,2002:"
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MERGE_KEY: Any = object()
_NO_KEY: Any = object()


def documents(raw: bytes | str, repeated: list[str] | None) -> Iterator[Any]:
    builder = _Builder([] if repeated is None else repeated)
    for event in _events(raw):
        try:
            builder.take(event)
        except ValueError as error:
            raise DecodeError(f"yaml: line {event.start_mark.line + 1}: {error}") from None
        if type(event) is yaml.DocumentEndEvent:
            yield builder.document


def _events(raw: bytes | str) -> Iterator[Any]:
    try:
        text = raw if isinstance(raw, str) else raw.decode(json.detect_encoding(raw))
        if any(islice(_TAG_DIRECTIVE.finditer(text), _MOST_TAG_DIRECTIVES, None)):
            raise DecodeError(f"yaml: there are more than {_MOST_TAG_DIRECTIVES} %TAG directives")
        yield from yaml.parse(text, Loader=_Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise DecodeError(f"yaml: {line}{error.problem}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise DecodeError(f"yaml: {' '.join(str(error).split())}") from None


@dataclass(slots=True)
class _Node:
    value: Any
    anchor: str | None = None
    weight: int = _VALUE_WEIGHT
    # How many levels of collections it is.
    height: int = 0


@dataclass(slots=True)
class _Mapping(_Node):
    # The key whose value comes next.
    key: Any = _NO_KEY
    # A key that a merge brought may be given again. These may not.
    own_keys: set[str] = field(default_factory=set)


class _Builder:
    def __init__(self, repeated: list[str]) -> None:
        self.document: Any = None
        self._repeated = repeated
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0
        self._values = 0

    def take(self, event: Any) -> None:
        """Raises ValueError."""
        kind = type(event)
        if kind is yaml.ScalarEvent:
            self._finish(_Node(_scalar(event), event.anchor, _VALUE_WEIGHT + len(event.value)))
        elif kind is yaml.MappingStartEvent:
            self._begin(_Mapping({}, event.anchor, height=1), event)
        elif kind is yaml.SequenceStartEvent:
            self._begin(_Node([], event.anchor, height=1), event)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            self._finish(self._open.pop())
        elif kind is yaml.AliasEvent:
            self._finish(self._alias(event.anchor))

    def _begin(self, collection: _Node, event: Any) -> None:
        _tag(event)
        self._check_depth(collection)
        self._open.append(collection)

    def _check_depth(self, node: _Node) -> None:
        if len(self._open) + node.height > DEEPEST_NESTING:
            raise ValueError(TOO_DEEP)

    def _alias(self, name: str) -> _Node:
        node = self._anchors.get(name)
        if node is None:
            raise ValueError(f"unknown anchor {name[:80]!r} referenced")
        self._aliased += node.weight
        if self._aliased > MOST_ALIASED:
            raise ValueError("document contains excessive aliasing")
        self._check_depth(node)
        value = deep_copy(node.value) if node.height else node.value
        return _Node(value, None, node.weight, node.height)

    def _finish(self, node: _Node) -> None:
        if node.anchor:
            self._anchors[node.anchor] = node
        # `<<` is special only as a key.
        value = "<<" if node.value is _MERGE_KEY else node.value
        if not self._open:
            self.document = value
            self._values = 0
            return
        parent = self._open[-1]
        parent.weight += node.weight
        if node.height >= parent.height:
            parent.height = node.height + 1
        if not isinstance(parent, _Mapping):
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            parent.key = _key(node.value)
            return
        else:
            self._set(parent, value)
            parent.key = _NO_KEY
        self._values += 1
        if self._values > MOST_VALUES:
            raise TooManyValuesError(f"a document may have at most {MOST_VALUES} values")

    def _set(self, mapping: _Mapping, value: Any) -> None:
        key = mapping.key
        if key is _MERGE_KEY:
            _merge(mapping.value, value)
            return
        if key in mapping.own_keys and len(self._repeated) < MOST_REPEATS_NAMED:
            self._repeated.append(key)
        mapping.own_keys.add(key)
        mapping.value[key] = value


def _tag(event: Any) -> str:
    tag: str = event.tag or ""
    if len(tag) > _LONGEST_TAG:
        raise ValueError(f"a tag may be at most {_LONGEST_TAG} characters long")
    return tag.removeprefix(_STANDARD_TAGS)


def _scalar(event: Any) -> Any:
    if not event.tag:
        is_text = bool(event.style)
    elif _tag(event) == "binary":
        return base64.b64decode(event.value).decode(errors="replace")
    else:
        is_text = _tag(event) not in ("int", "float", "bool", "null")
    if is_text:
        return event.value
    return _MERGE_KEY if event.value == "<<" else value_of(event.value)


def _key(value: Any) -> Any:
    if value is None or isinstance(value, (dict, list)):
        raise ValueError("a key must be a string, a number or a boolean")
    return str(value).lower() if isinstance(value, (bool, int, float)) else value


def _merge(mapping: dict[str, Any], merged: Any) -> None:
    sources = merged if isinstance(merged, list) else [merged]
    for source in reversed(sources):
        if not isinstance(source, dict):
            raise ValueError("map merge requires map or sequence of maps as the value")
        mapping.update(source)
