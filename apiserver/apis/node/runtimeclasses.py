"""RuntimeClasses. `admission.runtime_class` applies them to pods."""

from collections.abc import Iterable

from apiserver.apis.shared.pod.affinity import tolerations
from apiserver.apis.shared.pod.resources import overhead
from apiserver.apis.shared.pod.warnings import node_label_warnings
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, at, fields, immutable
from apiserver.meta.problems import Problems, duplicate, under
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation


def _each_only_once(listed: list[Object]) -> Problems:
    first: dict[tuple[str | None, ...], int] = {}
    for index, toleration in enumerate(listed):
        if first.setdefault(tuple(map(toleration.get, ("key", "operator", "value", "effect"))), index) != index:
            yield duplicate(f"[{index}]", toleration)


def _tolerations(listed: list[Object]) -> Problems:
    # Upstream's paths name the list twice.
    return under("tolerations", tolerations(listed))


_RUNTIME_CLASS = fields(
    handler=names.dns_label,
    overhead=lambda stated: overhead(stated.get("podFixed", {})),
    scheduling=fields(nodeSelector=names.labels, tolerations=all_of(_tolerations, _each_only_once)),
)
_FIXED = immutable("handler")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_RUNTIME_CLASS(obj), *_FIXED(obj, old)]


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    for key in at(obj, "scheduling", "nodeSelector") or ():
        yield from node_label_warnings("scheduling.nodeSelector", key)


class RuntimeClasses(Strategy):
    creates_on_update = True
    updates_unconditionally = False
    table = Table(NAME, Column("Handler", value_at("handler")), AGE)
    validation = Validation(_RUNTIME_CLASS, _validate_update, warnings=_warnings, demands_qualified_finalizers=False)


STRATEGY = RuntimeClasses
