"""Checks of what the kinds about devices share: names, selectors, taints, conditions and drivers' configuration."""

from collections.abc import Callable, Hashable
from typing import Any

from apiserver.apis.shared.volume_spec import csi_driver_name
from apiserver.cel import CompileError
from apiserver.codec import json
from apiserver.meta import Object, names
from apiserver.meta.checks import (
    Check,
    all_of,
    each,
    even_if_absent,
    fields,
    holds,
    matches,
    max_bytes,
    one_of,
    required,
    unique,
)
from apiserver.meta.features import feature_is_on, minor_version
from apiserver.meta.problems import (
    Problems,
    duplicate,
    forbidden,
    invalid,
    missing,
    too_long,
    too_many,
    under,
    wrong_type,
)

_LONGEST_TEXT = 10 * 1024
_HIGHEST_COST = 1_000_000
_LONGEST_IDENTIFIER = 32


def listing(most: int, check: Check, identity: Callable[[Any], Hashable] | None = None, key: str = "") -> Check:
    """A list of limited length. Given an `identity`, no two items share it, and a repeat is reported at `key`.

    Since 1.35 it is reported at the item.
    """
    check_items = each(check)

    def check_list(items: list[Any]) -> Problems:
        if len(items) > most:
            yield too_many("", len(items), most)
            return
        yield from check_items(items)
        first: dict[Hashable, int] = {}
        for index, found in enumerate(map(identity, items) if identity else ()):
            if first.setdefault(found, index) != index:
                yield duplicate(key if minor_version() < 35 else "", found).under(f"[{index}]")

    return check_list


def named_listing(most: int, check: Check, key: str = "name") -> Check:
    return listing(most, check, lambda item: item[key], key)


_pool_name_length = max_bytes(253)
_pool_name_parts = each(names.dns_subdomain, indexed=False)


def any_pool_name(name: str) -> Problems:
    if not name:
        return [missing("")]
    return [*_pool_name_length(name), *_pool_name_parts(name.split("/"))]


pool_name = required(any_pool_name)
_c_identifier = matches(r"[A-Za-z_]\w*", "must be a C identifier")
_identifier_length = max_bytes(_LONGEST_IDENTIFIER)


def _identifier(name: str) -> Problems:
    yield from _identifier_length(name)
    for problem in _c_identifier(name):
        yield problem if minor_version() >= 33 else wrong_type("", name, problem.detail)


def attribute_name(name: str) -> Problems:
    """An identifier, optionally after a driver's name and a slash."""
    *domains, identifier = name.split("/")
    if len(domains) > 1:
        return  # Upstream has no rule for such a name, and so accepts it.
    for domain in domains:
        yield from csi_driver_name(domain) if domain else [missing("", "the domain must not be empty")]
    yield from _identifier(identifier) if identifier else [missing("", "the name must not be empty")]


full_attribute_name = all_of(attribute_name, holds(lambda name: "/" in name or not name, "must include a domain"))


def json_object(value: Any) -> Problems:
    if value is None:
        return [missing("")]
    if len(json.encode(value)) > _LONGEST_TEXT:
        return [too_long("", _LONGEST_TEXT)]
    return () if type(value) is dict else [invalid("", value, "must be a JSON object")]


def _expression(source: str) -> Problems:
    # CEL is loaded only when a selector is first seen.
    from apiserver.apis.shared.device_selectors import compile_selector

    if len(source.encode()) > _LONGEST_TEXT:
        return [too_long("", _LONGEST_TEXT)]
    try:
        program = compile_selector(source, has_sharing=feature_is_on("DRAConsumableCapacity"))
        program.vet_for_version("bool", "dyn")
    except CompileError as error:
        return [invalid("", source, str(error))]
    return [forbidden("", "too complex, exceeds cost limit")] if program.cost > _HIGHEST_COST else ()


selectors = listing(32, fields(cel=required(fields(expression=_expression))))
configuration = fields(opaque=required(fields(driver=csi_driver_name, parameters=even_if_absent(None, json_object))))


_effect = one_of("NoExecute", "NoSchedule")
_effect_or_none = one_of("NoExecute", "NoSchedule", "None")


def taint_effect(effect: str) -> Problems:
    return _effect_or_none(effect) if minor_version() >= 35 else _effect(effect)


taint = fields(key=names.qualified_name, value=names.label_value, effect=required(taint_effect))
_condition_types = listing(4, names.qualified_name)


def binding_conditions(holder: Object) -> Problems:
    """For a device, or for an allocation's result."""
    awaited, failures = "bindingConditions", "bindingFailureConditions"
    for name, other in ((awaited, failures), (failures, awaited)):
        types = holder.get(name, [])
        yield from under(name, _condition_types(types))
        yield from under(name, unique()(types))
        if not types and other in holder:
            yield invalid(name, types, f"is required to use {other}")
    for index, failure in enumerate(holder.get(failures, ())):
        if failure in holder.get(awaited, ()):
            yield invalid(f"{failures}[{index}]", failure, f"must not be among {awaited} too")
