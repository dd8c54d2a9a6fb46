"""JSON as Go reads it, and the one encoding in which objects are stored."""

import json
import re
from functools import lru_cache
from typing import Any

import msgspec

from apiserver.codec import DEEPEST_NESTING, DecodeError
from apiserver.meta import Object

encode = msgspec.json.Encoder().encode
# Equal values give equal bytes, which tells `true` from `1` where Python's `==` does not.
encode_sorted = msgspec.json.Encoder(order="deterministic").encode
_decode = msgspec.json.Decoder().decode
_escaped_colon = re.compile(rb"\\u003[aA]").search
_TOO_DEEP = f"the document nests more than {DEEPEST_NESTING} levels deep"


def deep_copy(value: Any) -> Any:
    return _decode(encode(value))


def decode(raw: bytes, repeated: list[str] | None = None) -> Any:
    """Decodes what a client sent, and adds the paths of keys given twice to `repeated`. Raises DecodeError."""
    try:
        try:
            value = _decode(raw)
            # A key that was given twice is gone from the value, and so is its colon.
            plain = encode(value).count(b":") == raw.count(b":") and not _escaped_colon(raw)
        except (msgspec.DecodeError, UnicodeError):
            plain = False
        if not plain:
            value = _decode_leniently(raw, [] if repeated is None else repeated)
    except RecursionError:
        raise DecodeError(_TOO_DEEP) from None
    if len(raw) > DEEPEST_NESTING and raw.count(b"{") + raw.count(b"[") > DEEPEST_NESTING:
        check_nesting(value)
    return value


def check_nesting(value: Any) -> None:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(DEEPEST_NESTING):
        children = (parent.values() if type(parent) is dict else parent for parent in level)
        level = [child for group in children for child in group if type(child) in (dict, list)]
        if not level:
            return
    raise DecodeError(_TOO_DEEP)


@lru_cache(maxsize=256)
def stored_head(api_version: str, kind: str) -> bytes:
    """How every stored object of a kind begins. Its length is where the resourceVersion is spliced in."""
    return b'{"apiVersion":%b,"kind":%b,"metadata":{' % (encode(api_version), encode(kind))


def encode_stored(obj: Object) -> tuple[bytes, int]:
    """An object's bytes at rest, without its resourceVersion, and the length of their head."""
    rest = obj.copy()
    head = stored_head(rest.pop("apiVersion"), rest.pop("kind"))
    metadata = rest.pop("metadata").copy()
    metadata.pop("resourceVersion", None)
    tail = b"," + encode_sorted(rest)[1:] if rest else b"}"
    return head + encode_sorted(metadata)[1:] + tail, len(head)


class _Pairs(list[tuple[str, Any]]):
    """An object's members, repeats included."""


def _decode_leniently(raw: bytes, repeated: list[str]) -> Any:
    """The slow way, for repeated keys and broken text, both of which Go accepts."""
    try:
        text = raw.decode(errors="replace")
        pairs = json.loads(text, object_pairs_hook=_Pairs, parse_constant=_finite, parse_float=_finite)
    except ValueError as error:
        raise DecodeError(f"json parse error: {error}") from None
    return _assemble(pairs, "", repeated)


def _finite(text: str) -> float:
    if not abs(number := float(text)) < float("inf"):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def _assemble(value: Any, path: str, repeated: list[str]) -> Any:
    if type(value) is str:
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if type(value) is list:
        return [_assemble(item, f"{path}[{index}]", repeated) for index, item in enumerate(value)]
    if type(value) is not _Pairs:
        return value
    result: Object = {}
    for raw_key, raw_item in value:
        key = _assemble(raw_key, "", repeated)
        item_path = f"{path}.{key}" if path else key
        item = _assemble(raw_item, item_path, repeated)
        if key in result:
            repeated.append(item_path)
        result[key] = _overlay(result.get(key), item)
    return result


def _overlay(earlier: Any, later: Any) -> Any:
    """Go decodes a repeated object into the one that it already has."""
    if type(earlier) is not dict or type(later) is not dict:
        return later
    for key, item in later.items():
        earlier[key] = _overlay(earlier.get(key), item)
    return earlier
