"""How the items of a custom resource's sets and keyed lists are told apart."""

import json
from collections.abc import Hashable
from typing import Any

# Not msgspec's, whose sort is quadratic for keys that are nearly in order.
_encode = json.JSONEncoder(sort_keys=True, default=repr).encode


def identity(item: Any, keys: tuple[str, ...] = ()) -> Hashable:
    """Equal for two items that a set, or a list with these keys, may not both hold."""
    if keys and type(item) is dict:
        if len(keys) > 1:
            return tuple([identity(item.get(key)) for key in keys])
        item = item.get(keys[0])
    if type(item) is str:
        return item
    return b"%d" % item if type(item) is int else _encode(item).encode()
