"""Caches a function's result by its JSON argument. Controllers see the same selectors and requests again and again."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

Result = TypeVar("Result")
_encode = msgspec.json.Encoder().encode
# So one function holds at most 1 MiB of keys.
_MOST_VALUES = 128
_LARGEST_VALUE = 8192


def remembered(function: Callable[[Any], Result]) -> Callable[[Any], Result]:
    """The result must depend only on the value, and never be None. It is shared, so nobody may change it."""
    results: dict[bytes, Result] = {}

    def look_up(value: Any) -> Result:
        key = _encode(value)
        result = results.get(key)
        if result is None:
            result = function(value)
            if len(results) >= _MOST_VALUES:
                results.clear()
            if len(key) <= _LARGEST_VALUE:
                results[key] = result
        return result

    return look_up
