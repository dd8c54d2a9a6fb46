"""Strategic merge patch: a merge patch in which the schema says how each list merges, plus `$` directives."""

from collections.abc import Callable
from typing import Any

from apiserver.catalog.schema import ANY, Field, Schema
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.patch import PatchError

DIRECTIVE, RETAIN_KEYS = "$patch", "$retainKeys"
ORDER, DELETE_FROM = "$setElementOrder/", "$deleteFromPrimitiveList/"
Identify = Callable[[Any], Any]


def strategic_patch(target: Object, patch: Object, schema: Schema) -> Object:
    """May change `target`, and leaves `patch` as it is. Raises PatchError."""
    if DIRECTIVE in patch:
        if patch[DIRECTIVE] not in ("replace", "delete"):
            raise PatchError(f"unknown patch type: {quote(patch[DIRECTIVE])}")
        return {k: v for k, v in patch.items() if k != DIRECTIVE} if patch[DIRECTIVE] == "replace" else {}
    values = {key: value for key, value in patch.items() if not key.startswith((ORDER, DELETE_FROM, RETAIN_KEYS))}
    if RETAIN_KEYS in patch:
        retained = _list(patch, RETAIN_KEYS)
        if any(value is not None and key not in retained for key, value in values.items()):
            raise PatchError("invalid patch format of retainKeys")
        target = {key: value for key, value in target.items() if key in retained}
    orders = {key.removeprefix(ORDER): _list(patch, key) for key in patch if key.startswith(ORDER)}
    for key in orders.keys() - values.keys():
        if type(target.get(key)) is list:
            target[key] = _merge_list(target[key], [], _field(schema, key), orders[key])
    for key, value in values.items():
        merged = _merge_value(target.get(key), value, _field(schema, key), orders.get(key))
        if merged is None:
            target.pop(key, None)
        else:
            target[key] = merged
    for key in patch:
        if key.startswith(DELETE_FROM) and type(target.get(name := key.removeprefix(DELETE_FROM))) is list:
            unwanted = set(map(_scalar, _list(patch, key)))
            target[name] = [item for item in target[name] if _scalar(item) not in unwanted]
    return target


def _field(schema: Schema, key: str) -> Field:
    return schema.fields.get(key) or Field(key, schema.items or ANY)


def _list(patch: Object, key: str) -> list[Any]:
    if type(value := patch[key]) is not list:
        raise PatchError(f"invalid patch format of {key}: it must be a list")
    return value


def _merge_value(current: Any, value: Any, field: Field, order: list[Any] | None) -> Any:
    if type(current) is type(value) is dict and field.patch_strategy != "replace":
        return strategic_patch(current, value, field.schema)
    if type(current) is type(value) is list and "merge" in field.patch_strategy:
        return _merge_list(current, value, field, order)
    fresh = _without_directives(value)
    return _merge_list([], fresh, field, order) if order and type(fresh) is list else fresh


def _without_directives(value: Any) -> Any:
    """A part of the patch that has nothing to merge into. What bears a directive has nothing to act on."""
    if type(value) is list:
        return [kept for item in value if (kept := _without_directives(item)) is not None or item is None]
    if type(value) is not dict:
        return value
    if DIRECTIVE in value:
        return None
    cleaned = ((key, _without_directives(item)) for key, item in value.items() if key != RETAIN_KEYS)
    return {key: item for key, item in cleaned if item is not None and not key.startswith((ORDER, DELETE_FROM))}


def _scalar(value: Any) -> Any:
    if type(value) in (dict, list):
        raise PatchError(f"{quote(value)} cannot identify an item of a list")
    return value


def _identifier(merge_key: str) -> Identify:
    def identify(item: Any) -> Any:
        if type(item) is not dict or merge_key not in item:
            raise PatchError(f"{quote(item)} does not contain declared merge key: {merge_key}")
        return _scalar(item[merge_key])

    return identify if merge_key else _scalar


def _merge_list(current: list[Any], patch: list[Any], field: Field, order: list[Any] | None) -> list[Any]:
    identify = _identifier(field.merge_key)
    directives = [item for item in patch if type(item) is dict and DIRECTIVE in item]
    items = [item for item in patch if type(item) is not dict or DIRECTIVE not in item]
    for item in directives:
        if item[DIRECTIVE] not in ("delete", "replace"):
            raise PatchError(f"unknown patch type: {quote(item[DIRECTIVE])}")
    deleted = {identify(item) for item in directives if item[DIRECTIVE] == "delete"}
    if any(item[DIRECTIVE] == "replace" for item in directives):
        return items
    merged = [item for item in current if identify(item) not in deleted]
    existing = _ranks(merged, identify)
    places = dict(existing)
    for item in items:
        place = places.setdefault(identify(item), len(merged))
        if place == len(merged):
            merged.append(item)
        elif field.merge_key:
            merged[place] = strategic_patch(dict(merged[place]), item, field.schema.items or ANY)
    wanted = _ranks(items if order is None else order, identify)
    if order:
        ranks = [wanted.get(identify(item), -1) for item in items]
        if -1 in ranks or ranks != sorted(ranks):
            raise PatchError(f"the order in the patch of {field.name} does not match its {ORDER} list")
    return _arrange(merged, wanted, existing, identify)


def _ranks(items: list[Any], identify: Identify) -> dict[Any, int]:
    return {identify(item): index for index, item in reversed(list(enumerate(items)))}


def _arrange(items: list[Any], wanted: dict[Any, int], existing: dict[Any, int], identify: Identify) -> list[Any]:
    """Items that the patch names take its order. Each other item stays ahead of those that it preceded."""
    named = sorted((item for item in items if identify(item) in wanted), key=lambda item: wanted[identify(item)])
    others = [item for item in reversed(items) if identify(item) not in wanted]
    arranged = []
    for item in named:
        while others and existing.get(identify(others[-1]), len(items)) < existing.get(identify(item), -1):
            arranged.append(others.pop())
        arranged.append(item)
    return [*arranged, *reversed(others)]
