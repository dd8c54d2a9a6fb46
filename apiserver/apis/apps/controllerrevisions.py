"""ControllerRevisions: the history of StatefulSets and DaemonSets."""

from apiserver.meta import Object
from apiserver.meta.checks import fields, immutable, non_negative, required
from apiserver.meta.problems import Problems, missing
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table, value_at
from apiserver.registry.validation import Validation


def _controller(obj: Object, _: float) -> str:
    for owner in obj["metadata"].get("ownerReferences", ()):
        if owner.get("controller"):
            group = owner["apiVersion"].rpartition("/")[0]
            return f"{owner['kind']}.{group}".rstrip(".").lower() + f"/{owner['name']}"
    return NONE


_NUMBERED = fields(revision=non_negative)
_HOLDS_DATA = fields(data=required(lambda data: () if type(data) is dict else [missing("", "must be a JSON object")]))
_FIXED = immutable("data")


def _validate(obj: Object) -> Problems:
    return [*_NUMBERED(obj), *_HOLDS_DATA(obj)]


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_NUMBERED(obj), *_FIXED(obj, old)]


class ControllerRevisions(Strategy):
    table = Table(NAME, Column("Controller", _controller), Column("Revision", value_at("revision", 0)), AGE)
    validation = Validation(_validate, _validate_update)


STRATEGY = ControllerRevisions
