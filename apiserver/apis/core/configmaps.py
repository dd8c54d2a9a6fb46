"""ConfigMaps."""

import base64
from functools import partial

from apiserver.meta import Object, names
from apiserver.meta.checks import entries, fields
from apiserver.meta.problems import Path, Problems, forbidden, invalid, too_long
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation

LARGEST_DATA = 1024 * 1024
_IMMUTABLE = "field is immutable when `immutable` is set"


def frozen_if_immutable(obj: Object, old: Object, *frozen: str) -> Problems:
    if old.get("immutable"):
        changed = (name for name in ("immutable", *frozen) if obj.get(name) != old.get(name))
        yield from (forbidden(name, _IMMUTABLE) for name in changed)


def frozen_if_immutable_and_empty(name: str, path: Path, obj: Object, old: Object | None) -> Problems:
    """For a field in which an empty map counts as a change from none."""
    if old and old.get("immutable") and path == (name,) and name not in obj and name not in old:
        yield forbidden(name, _IMMUTABLE)


def _data_fits(obj: Object) -> Problems:
    text = obj.get("data", {})
    binary = obj.get("binaryData", {})
    for key in text.keys() & binary.keys():
        yield invalid(f"data[{key}]", key, "duplicate of key present in binaryData")
    size = sum(len(value.encode()) for value in text.values())
    if size + sum(len(base64.b64decode(value or "")) for value in binary.values()) > LARGEST_DATA:
        yield too_long("[]", LARGEST_DATA)


_CONFIG_MAP = fields(_data_fits, data=entries(key=names.config_key), binaryData=entries(key=names.config_key))


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*frozen_if_immutable(obj, old, "data", "binaryData"), *_CONFIG_MAP(obj)]


class ConfigMaps(Strategy):
    table = Table(
        NAME,
        Column("Data", lambda obj, _: len(obj.get("data", ())) + len(obj.get("binaryData", ()))),
        AGE,
    )
    validation = Validation(
        _CONFIG_MAP, _validate_update, check_empty_field=partial(frozen_if_immutable_and_empty, "binaryData")
    )


STRATEGY = ConfigMaps
