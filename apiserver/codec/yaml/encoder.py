"""Writes JSON's values as YAML that reads back the same, however deep they are."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any

import yaml

from apiserver.codec.yaml.scalars import needs_quotes

_Emitter = getattr(yaml, "CBaseDumper", yaml.BaseDumper)
_UNTAGGED = (True, True)
_MAPPING_START = yaml.MappingStartEvent(None, None, True, flow_style=False)
_SEQUENCE_START = yaml.SequenceStartEvent(None, None, True, flow_style=False)
_MAPPING_END = yaml.MappingEndEvent()
_SEQUENCE_END = yaml.SequenceEndEvent()


def document(value: Any) -> bytes:
    output = io.BytesIO()
    emitter = _Emitter(output, allow_unicode=True, encoding="utf-8")
    emitter.emit(yaml.StreamStartEvent(encoding="utf-8"))
    emitter.emit(yaml.DocumentStartEvent(explicit=False))
    for event in _events(value):
        emitter.emit(event)
    emitter.emit(yaml.DocumentEndEvent(explicit=False))
    return output.getvalue()


def _events(root: Any) -> Iterator[yaml.Event]:
    # For each collection that is open: what is left of it, and the event that ends it.
    unfinished: list[tuple[Iterator[Any], yaml.Event | None]] = [(iter([root]), None)]
    while unfinished:
        rest, end = unfinished[-1]
        for value in rest:
            if isinstance(value, dict):
                yield _MAPPING_START
                unfinished.append((chain.from_iterable(sorted(value.items())), _MAPPING_END))
                break
            if isinstance(value, (list, tuple)):
                yield _SEQUENCE_START
                unfinished.append((iter(value), _SEQUENCE_END))
                break
            yield _scalar(value)
        else:
            unfinished.pop()
            if end:
                yield end


def _scalar(value: Any) -> yaml.ScalarEvent:
    if isinstance(value, str):
        return yaml.ScalarEvent(None, None, _UNTAGGED, value, style=_style(value))
    return yaml.ScalarEvent(None, None, _UNTAGGED, _spell(value))


def _style(text: str) -> str | None:
    """None leaves the choice to libyaml, which quotes what its own syntax demands."""
    # Python does not count these as line breaks, and YAML does.
    if not text.isascii() and any(mark in text for mark in "\x85\u2028\u2029"):
        return '"'
    if "\n" in text:
        return "|"
    return '"' if needs_quotes(text) else None


def _spell(value: bool | float | None) -> str:
    if value is None:
        return "null"
    text = repr(value).lower()
    if isinstance(value, float) and "." not in text:
        # Without a point, 1e+21 is text in YAML 1.1.
        return text.replace("e", ".0e")
    return text
