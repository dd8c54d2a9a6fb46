"""How the items of a custom resource's sets and keyed lists are told apart."""

from collections.abc import Hashable
from typing import Any

import msgspec

_encode = msgspec.json.Encoder(order="deterministic", enc_hook=repr).encode


def identity(item: Any, keys: tuple[str, ...] = ()) -> Hashable:
    """Equal for two items that a set, or a list with these keys, may not both hold."""
    if keys and type(item) is dict:
        item = item.get(keys[0]) if len(keys) == 1 else [item.get(key) for key in keys]
    return item if type(item) is str else _encode(item)
