"""PriorityLevelConfigurations. `flowcontrol` acts on them."""

import math

from apiserver.apis.flowcontrol.initial import LEVEL_SPECS
from apiserver.apis.flowcontrol.shared import FlowControlStrategy
from apiserver.meta import Object
from apiserver.meta.checks import Check, at, between, fields, never, non_negative, positive, required
from apiserver.meta.problems import Problems, forbidden, invalid, unsupported
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table, value_at
from apiserver.registry.validation import Validation

_QUEUING = {"queues": 64, "handSize": 8, "queueLengthLimit": 50}
# Shuffle sharding picks a flow's `handSize` queues from one hash of this many bits.
_HASH_BITS = 60
_RESERVED_ANNOTATION = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares"


def _by_type(**checks: Check) -> Check:
    def check_union(union: Object) -> Problems:
        check = checks.get(union["type"])
        return check(union) if check else [unsupported("type", union["type"], sorted(checks))]

    return check_union


def _hand_can_be_dealt(queuing: Object) -> Problems:
    queues = queuing["queues"]
    hand = queuing["handSize"]
    if hand > max(queues, 0):
        yield invalid("handSize", hand, f"may not be greater than queues ({queues})")
    elif hand > 0 and math.ceil(math.log2(queues) * hand) > _HASH_BITS:
        yield invalid("handSize", hand, f"a hand this large from {queues} queues needs more than {_HASH_BITS} bits")


def _keeps_to_reserved_names(obj: Object) -> Problems:
    name = obj["metadata"].get("name")
    spec = obj["spec"]
    if (name == "exempt") != (spec["type"] == "Exempt"):
        yield invalid("spec.type", spec["type"], "must be 'Exempt' if and only if the name is 'exempt'")
    if (name == "catch-all" and spec != LEVEL_SPECS[name]) or (name == "exempt" and spec["type"] != "Exempt"):
        yield invalid("spec", spec, f"the spec of '{name}' is fixed")
    if _RESERVED_ANNOTATION in obj["metadata"].get("annotations", ()):
        yield forbidden("metadata.annotations", f"the annotation {_RESERVED_ANNOTATION} is reserved")


_queuing = fields(_hand_can_be_dealt, queues=between(1, 10_000_000), handSize=positive, queueLengthLimit=positive)
_response = _by_type(
    Queue=fields(queuing=required(_queuing)), Reject=fields(queuing=never("may be set only when the type is Queue"))
)
_shares = {"nominalConcurrencyShares": non_negative, "lendablePercent": between(0, 100)}
_limited = fields(borrowingLimitPercent=non_negative, limitResponse=_response, **_shares)
_spec = _by_type(
    Exempt=fields(exempt=fields(**_shares), limited=never("may be set only when the type is Limited")),
    Limited=fields(limited=required(_limited), exempt=never("may be set only when the type is Exempt")),
)
_LEVEL = fields(_keeps_to_reserved_names, spec=_spec)


class PriorityLevelConfigurations(FlowControlStrategy):
    table = Table(
        NAME,
        Column("Type", value_at("spec.type")),
        Column("NominalConcurrencyShares", value_at("spec.limited.nominalConcurrencyShares", NONE)),
        Column("Queues", value_at("spec.limited.limitResponse.queuing.queues", NONE)),
        Column("HandSize", value_at("spec.limited.limitResponse.queuing.handSize", NONE)),
        Column("QueueLengthLimit", value_at("spec.limited.limitResponse.queuing.queueLengthLimit", NONE)),
        AGE,
    )
    validation = Validation(_LEVEL)

    def default(self, obj: Object) -> None:
        for name, shares in (("exempt", 0), ("limited", 30)):
            if (level := obj["spec"].get(name)) is not None:
                level.setdefault("lendablePercent", 0)
                if level.get("nominalConcurrencyShares") is None:
                    level["nominalConcurrencyShares"] = shares
        if queuing := at(obj, "spec", "limited", "limitResponse", "queuing"):
            queuing.update({name: queuing[name] or value for name, value in _QUEUING.items()})


STRATEGY = PriorityLevelConfigurations
