"""JSON patch (RFC 6902), with the leniencies of the library that Kubernetes uses.

An index may count from the end, `replace` may add a key, and an absent key tests equal to null.
"""

import re
from typing import Any

from apiserver.codec import DecodeError
from apiserver.codec.json import check_nesting, deep_copy, encode, encode_sorted
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.patch import PatchError

# Upstream's limits. Each copy can double a document, so a short patch could otherwise fill memory.
MOST_OPERATIONS = 10_000
MOST_COPIED_BYTES = 3 * 1024 * 1024
_is_index = re.compile(r"[-+]?\d{1,18}", re.ASCII).fullmatch


def json_patch(target: Object, operations: list[Object]) -> Any:
    """May change `target`. Raises PatchError."""
    root = {"": target}
    copied = 0
    try:
        for operation in deep_copy(operations):
            name, value = operation.get("op"), operation.get("value")
            if name == "move":
                value = _remove(*_locate(root, operation.get("from")))
            elif name == "copy":
                value = _get(*_locate(root, operation.get("from")))
                copied += len(encode(value))
                if copied > MOST_COPIED_BYTES:
                    raise PatchError(f"its copies add more than {MOST_COPIED_BYTES} bytes")
                value = deep_copy(value)
            _apply(name, *_locate(root, operation.get("path")), value)
        check_nesting(root.get(""))
    except (DecodeError, RecursionError):
        raise PatchError("the result nests too deeply") from None
    return root.get("")


def _apply(name: Any, parent: Any, step: str, value: Any) -> None:
    if name == "remove":
        _remove(parent, step)
    elif name == "test":
        found = parent.get(step) if type(parent) is dict else _get(parent, step)
        if encode_sorted(found) != encode_sorted(value):
            raise PatchError(f"testing the value of {quote(step)} failed")
    elif name not in ("add", "replace", "move", "copy"):
        raise PatchError(f"{quote(name)} is not an operation")
    elif type(parent) is dict:
        parent[step] = value
    elif name == "replace":
        parent[_index(step, len(parent))] = value
    else:
        parent.insert(len(parent) if step == "-" else _index(step, len(parent) + 1), value)


def _locate(root: Object, pointer: Any) -> tuple[Any, str]:
    """The container that a pointer leads into, and its last step."""
    if type(pointer) is not str or (pointer and pointer[0] != "/"):
        raise PatchError(f"{quote(pointer)} is not a path")
    *steps, last = (step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/"))
    parent: Any = root
    for step in steps:
        parent = _get(parent, step)
        if type(parent) not in (dict, list):
            raise PatchError(f"the document has no path {quote(pointer)}")
    return parent, last


def _index(step: str, size: int) -> int:
    if not _is_index(step) or not -size <= int(step) < size:
        raise PatchError(f"{quote(step)} is not an index of the list")
    return int(step) % size


def _get(parent: Any, step: str) -> Any:
    if type(parent) is list:
        return parent[_index(step, len(parent))]
    if step not in parent:
        raise PatchError(f"the document has no key {quote(step)}")
    return parent[step]


def _remove(parent: Any, step: str) -> Any:
    _get(parent, step)
    return parent.pop(_index(step, len(parent)) if type(parent) is list else step)
