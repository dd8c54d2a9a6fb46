"""JSON as Go reads it, and the one encoding in which objects are stored."""

import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from apiserver.codec import DEEPEST_NESTING, MOST_REPEATS_NAMED, TOO_DEEP, DecodeError
from apiserver.meta import Object

encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode
_decode = msgspec.json.Decoder().decode
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_PATH_STEP = 1000
_MOST_KEYS_LEFT_UNSORTED = 3000
_WIDEST_MAP_LEFT_UNSORTED = 64
# A key and its value take at least five bytes.
_FEW_KEYS_BYTES = 5 * _MOST_KEYS_LEFT_UNSORTED


def encode_sorted(value: Any) -> bytes:
    """Equal values give equal bytes, which tells `true` from `1` where Python's `==` does not."""
    # msgspec's sort is quadratic for keys that are in order but for one, as those of a stored map are after a patch.
    unsorted = encode(value)
    if len(unsorted) > _FEW_KEYS_BYTES and unsorted.count(b'":') > _MOST_KEYS_LEFT_UNSORTED and _has_wide_map(value):
        value = _with_sorted_keys(value)
    return _encode_sorted(value)


def _has_wide_map(value: Any) -> bool:
    return any(max(map(len, level)) > _WIDEST_MAP_LEFT_UNSORTED for level in levels(value))


def levels(value: Any) -> Iterator[list[Any]]:
    """The objects and lists of a value, one depth at a time, beginning with the value itself."""
    level = [value] if type(value) in (dict, list) else []
    while level:
        yield level
        groups = (parent.values() if type(parent) is dict else parent for parent in level if parent)
        level = [child for group in groups for child in group if type(child) is dict or type(child) is list]


def is_same(value: Any, other: Any) -> bool:
    """As `==`, but `true` is not `1`."""
    if value is other:
        return True
    return bool(value == other) and (encode(value) == encode(other) or encode_sorted(value) == encode_sorted(other))


def _with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_sorted_keys(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return [_with_sorted_keys(item) for item in value]
    return value


def deep_copy(value: Any) -> Any:
    return _decode(encode(value))


def decode(raw: bytes, repeated: list[str] | None = None) -> Any:
    """Decodes what a client sent, and adds the paths of keys given twice to `repeated`. Raises DecodeError."""
    try:
        try:
            value = _decode(raw)
            # A key that was given twice is gone from the value, and so is its colon.
            has_escaped_colon = b"\\" in raw and _ESCAPED_COLON.search(raw)
            is_plain = not has_escaped_colon and encode(value).count(b":") == raw.count(b":")
        except (msgspec.DecodeError, UnicodeError):
            is_plain = False
        if not is_plain:
            value = _decode_leniently(raw, [] if repeated is None else repeated)
    except RecursionError:
        raise DecodeError(TOO_DEEP) from None
    if len(raw) > DEEPEST_NESTING and raw.count(b"{") + raw.count(b"[") > DEEPEST_NESTING:
        check_nesting(value)
    return value


def check_nesting(value: Any, deepest: int = DEEPEST_NESTING) -> None:
    """Raises DecodeError."""
    if any(islice(levels(value), max(deepest, 0), None)):
        raise DecodeError(TOO_DEEP)


@lru_cache(maxsize=256)
def stored_head(api_version: str, kind: str) -> bytes:
    """How every stored object of a kind begins. Its length is where the resourceVersion is spliced in."""
    return b'{"apiVersion":%b,"kind":%b,"metadata":{' % (encode(api_version), encode(kind))


def encode_stored(obj: Object, *, is_small: bool = False) -> tuple[bytes, int]:
    """An object's bytes at rest, without its resourceVersion, and the length of their head."""
    sort = _encode_sorted if is_small else encode_sorted
    rest = obj.copy()
    head = stored_head(rest.pop("apiVersion"), rest.pop("kind"))
    metadata = rest.pop("metadata").copy()
    metadata.pop("resourceVersion", None)
    tail = b"," + sort(rest)[1:] if rest else b"}"
    return head + sort(metadata)[1:] + tail, len(head)


def _decode_leniently(raw: bytes, repeated: list[str]) -> Any:
    """The slow way, for repeated keys and broken text, both of which Go accepts."""
    try:
        text = raw.decode(errors="replace")
        members = json.loads(text, object_pairs_hook=_members, parse_constant=_finite, parse_float=_finite)
    except ValueError as error:
        raise DecodeError(f"json parse error: {error}") from None
    return _assemble(members, [], repeated)


def _members(pairs: list[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
    """An object as a tuple, repeats included. Being Python, this also lets other threads run during the parse."""
    return tuple(pairs)


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def _assemble(value: Any, path: list[str | int], repeated: list[str]) -> Any:
    if type(value) is str:
        return _SURROGATE.sub("\ufffd", value)
    if type(value) is tuple:
        return _assemble_object(value, path, repeated) if value else {}
    if type(value) is list:
        for index, item in enumerate(value):
            path.append(index)
            value[index] = _assemble(item, path, repeated)
            path.pop()
    return value


def _assemble_object(members: tuple[tuple[str, Any], ...], path: list[str | int], repeated: list[str]) -> Object:
    result: Object = {}
    for given_key, given_item in members:
        key = _SURROGATE.sub("\ufffd", given_key)
        path.append(key)
        item = _assemble(given_item, path, repeated)
        if key in result and len(repeated) < MOST_REPEATS_NAMED:
            repeated.append(_spell(path))
        path.pop()
        result[key] = _overlay(result.get(key), item)
    return result


def _spell(path: list[str | int]) -> str:
    steps = (f".{step[:_LONGEST_PATH_STEP]}" if isinstance(step, str) else f"[{step}]" for step in path)
    return "".join(steps).removeprefix(".")


def _overlay(earlier: Any, later: Any) -> Any:
    """Go decodes a repeated object into the one that it already has."""
    if type(earlier) is not dict or type(later) is not dict:
        return later
    for key, item in later.items():
        earlier[key] = _overlay(earlier.get(key), item)
    return earlier
