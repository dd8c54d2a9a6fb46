"""NetworkPolicies."""

from collections.abc import Iterable

from apiserver.apis.shared import empty_fields
from apiserver.attributes import Attributes
from apiserver.meta import Object, addresses
from apiserver.meta.checks import each, fields, one_of, required
from apiserver.meta.problems import Problems, forbidden, invalid, missing, under
from apiserver.meta.selectors import label_selector, selector_text
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table
from apiserver.registry.validation import Validation

# Each direction, and the field in which its rules list their peers.
_DIRECTIONS = {"ingress": "from", "egress": "to"}


def _port_range(port: Object) -> Problems:
    if (last := port.get("endPort")) is None:
        return
    first = port.get("port")
    if not isinstance(first, int):
        yield invalid("endPort", last, "may only be set when `port` is a number")
        return
    if last < first:
        yield invalid("endPort", last, "must be greater than or equal to `port`")
    yield from under("endPort", addresses.port_number(last))


def _exceptions_lie_within(block: Object) -> Problems:
    if (whole := addresses.parse_cidr(block["cidr"])) is None:
        return
    for index, text in enumerate(block.get("except", ())):
        yield from under(f"except[{index}]", addresses.cidr(text))
        part = addresses.parse_cidr(text)
        if part is not None and (part.network_address not in whole or part.prefixlen <= whole.prefixlen):
            yield invalid(f"except[{index}]", text, "must be a strict subset of `cidr`")


def _pods_or_addresses(peer: Object) -> Problems:
    if not peer:
        yield missing("", "must specify a peer")
    elif "ipBlock" in peer and len(peer) > 1:
        yield forbidden("", "may not specify both ipBlock and another peer")


_each_direction = each(one_of("Ingress", "Egress"))


def _policy_types(types: list[str]) -> Problems:
    if len(types) > len(_DIRECTIONS):
        return [invalid("", types, "may not specify more than two policyTypes")]
    return _each_direction(types)


_ports = each(fields(_port_range, protocol=addresses.protocol, port=addresses.port_number_or_name))
_peers = each(
    fields(
        _pods_or_addresses,
        podSelector=label_selector,
        namespaceSelector=label_selector,
        ipBlock=fields(_exceptions_lie_within, cidr=required(addresses.cidr)),
    )
)
_POLICY = fields(
    spec=fields(
        podSelector=label_selector,
        policyTypes=_policy_types,
        **{direction: each(fields(ports=_ports, **{peers: _peers})) for direction, peers in _DIRECTIONS.items()},
    )
)


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    blocks = [
        (f"spec.{direction}[{rule_index}].{peers}[{peer_index}].ipBlock", peer["ipBlock"])
        for direction, peers in _DIRECTIONS.items()
        for rule_index, rule in enumerate(obj["spec"].get(direction, ()))
        for peer_index, peer in enumerate(rule.get(peers, ()))
        if "ipBlock" in peer
    ]
    for path, block in blocks:
        yield from addresses.cidr_warnings(f"{path}.cidr", block["cidr"])
        for index, text in enumerate(block.get("except", ())):
            yield from addresses.cidr_warnings(f"{path}.except[{index}]", text)


class NetworkPolicies(Strategy):
    generation_fields = ("spec",)
    table = Table(NAME, Column("Pod-Selector", lambda obj, _: selector_text(obj["spec"]["podSelector"]) or NONE), AGE)
    validation = Validation(_POLICY, warnings=_warnings)

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        spec.setdefault("policyTypes", ["Ingress", "Egress"] if "egress" in spec else ["Ingress"])
        for rule in (*spec.get("ingress", ()), *spec.get("egress", ())):
            for port in rule.get("ports", ()):
                port.setdefault("protocol", "TCP")

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        empty_fields.raise_generation_if_any(obj, attributes, "spec")


STRATEGY = NetworkPolicies
