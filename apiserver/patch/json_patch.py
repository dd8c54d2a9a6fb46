"""JSON patch (RFC 6902), with the leniencies of the library that Kubernetes uses.

An index may count from the end, `replace` may add a key, and an absent key tests equal to null.
"""

import re
from typing import Any

from apiserver.codec import DecodeError
from apiserver.codec.json import check_nesting, deep_copy, encode, encode_sorted
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.patch import FailedTestError, PatchError, TooCostlyError

# Upstream's limits. Each copy can double a document, so a short patch could otherwise fill memory.
MOST_OPERATIONS = 10_000
MOST_COPIED_BYTES = 3 * 1024 * 1024
# An insertion into a list, or a removal, moves all the items behind it.
MOST_MOVED_ITEMS = 200_000_000
_is_index = re.compile(r"[-+]?\d{1,18}", re.ASCII).fullmatch


def json_patch(target: Object, operations: list[Object]) -> Any:
    """May change `target`, and leaves `operations` as they are. Raises PatchError."""
    document = _Document(target)
    try:
        for operation in deep_copy(operations):
            document.perform(operation)
        check_nesting(document.value)
    except (DecodeError, RecursionError):
        raise PatchError("the result nests too deeply") from None
    return document.value


class _Document:
    def __init__(self, value: Object) -> None:
        # With a parent of its own, the whole document is a place like any other.
        self._root = {"": value}
        self._copied_bytes = 0
        self._moved_items = 0

    @property
    def value(self) -> Any:
        return self._root.get("")

    def perform(self, operation: Object) -> None:
        path = operation.get("path")
        match operation.get("op"):
            case "add":
                self._add(path, operation.get("value"))
            case "remove":
                self._remove(path)
            case "replace":
                self._replace(path, operation.get("value"))
            case "move":
                self._add(path, self._remove(operation.get("from")))
            case "copy":
                self._add(path, self._copy(operation.get("from")))
            case "test":
                self._test(path, operation.get("value"))
            case other:
                raise PatchError(f"{quote(other)} is not an operation")

    def _add(self, path: Any, value: Any) -> None:
        parent, step = self._locate(path)
        if type(parent) is dict:
            parent[step] = value
            return
        index = len(parent) if step == "-" else _index(step, len(parent) + 1)
        self._count_moved(len(parent) - index)
        parent.insert(index, value)

    def _remove(self, path: Any) -> Any:
        parent, step = self._locate(path)
        place = _place(parent, step)
        if type(parent) is list:
            self._count_moved(len(parent) - place)
        return parent.pop(place)

    def _replace(self, path: Any, value: Any) -> None:
        parent, step = self._locate(path)
        parent[step if type(parent) is dict else _place(parent, step)] = value

    def _copy(self, path: Any) -> Any:
        parent, step = self._locate(path)
        value = parent[_place(parent, step)]
        self._copied_bytes += len(encode(value))
        if self._copied_bytes > MOST_COPIED_BYTES:
            raise PatchError(f"its copies add more than {MOST_COPIED_BYTES} bytes")
        return deep_copy(value)

    def _test(self, path: Any, value: Any) -> None:
        parent, step = self._locate(path)
        found = parent.get(step) if type(parent) is dict else parent[_place(parent, step)]
        if encode_sorted(found) != encode_sorted(value):
            raise FailedTestError(f"testing value {quote(path)} failed")

    def _count_moved(self, items: int) -> None:
        self._moved_items += items
        if self._moved_items > MOST_MOVED_ITEMS:
            raise TooCostlyError(f"its operations move more than {MOST_MOVED_ITEMS} items of lists")

    def _locate(self, path: Any) -> tuple[Any, str]:
        """The container that a path leads into, and its last step."""
        if type(path) is not str or (path and path[0] != "/"):
            raise PatchError(f"{quote(path)} is not a path")
        *steps, last = (step.replace("~1", "/").replace("~0", "~") for step in path.split("/"))
        parent: Any = self._root
        for step in steps:
            parent = parent[_place(parent, step)]
            if type(parent) not in (dict, list):
                raise PatchError(f"the document has no path {quote(path)}")
        return parent, last


def _index(step: str, size: int) -> int:
    if not _is_index(step) or not -size <= int(step) < size:
        raise PatchError(f"{quote(step)} is not an index of the list")
    return int(step) % size


def _place(parent: Any, step: str) -> Any:
    """The index or the key of something that the parent holds."""
    if type(parent) is list:
        return _index(step, len(parent))
    if step not in parent:
        raise PatchError(f"the document has no key {quote(step)}")
    return step
