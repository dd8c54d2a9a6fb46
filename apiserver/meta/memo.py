"""Remembers what a function made of a JSON value. The pods of one template, and their parts, come again and again."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from apiserver.meta.features import IN_FORCE, Features

Result = TypeVar("Result")
_encode = msgspec.json.Encoder().encode
# So one function holds at most 1 MiB of keys.
_MOST_VALUES = 128
_LARGEST_VALUE = 8192


def remembered(function: Callable[[Any], Result]) -> Callable[[Any], Result]:
    """The result must depend only on the value and the features in force.

    It is never None. It is shared, so nobody may change it.
    """
    results: dict[tuple[Features | None, bytes], Result] = {}

    def look_up(value: Any) -> Result:
        encoded = _encode(value)
        key = (IN_FORCE.get(None), encoded)
        result = results.get(key)
        if result is None:
            result = function(value)
            if len(results) >= _MOST_VALUES:
                results.clear()
            if len(encoded) <= _LARGEST_VALUE:
                results[key] = result
        return result

    return look_up
