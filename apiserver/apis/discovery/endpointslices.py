"""EndpointSlices."""

from collections.abc import Iterable

from apiserver.apis.core.endpoints import abridged
from apiserver.attributes import Attributes
from apiserver.meta import Object, addresses, names
from apiserver.meta.checks import Check, all_of, at, each, fields, immutable, max_items, one_of, required, unless_empty
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problems, duplicate, invalid, missing, under
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_CONTROLLERS = ("endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io")


def _up_to(limit: int, *checks: Check) -> Check:
    """The items of a list that is too long are not looked at."""
    too_many = max_items(limit)
    check = all_of(*checks)
    return lambda items: too_many(items) or check(items)


def _distinct_names(items: list[Object]) -> Problems:
    """The empty name counts too."""
    seen = set()
    for index, item in enumerate(items):
        if item["name"] in seen:
            yield duplicate(f"[{index}].name", item["name"])
        seen.add(item["name"])


def _ips(family: str, form: Check) -> Check:
    def check(texts: list[str]) -> Problems:
        for index, text in enumerate(texts):
            problems = list(form(text))
            if not problems and addresses.family(addresses.parse_ip(text)) != family:
                yield invalid("" if minor_version() >= 33 else f"[{index}]", text, f"must be an {family} address")
            yield from under(f"[{index}]", problems or addresses.routable_ip(text))

    return check


def _domain_name(text: str) -> Problems:
    if not text:
        return [missing("")]
    name = text.removesuffix(".")
    if problems := names.dns_subdomain(name):
        return problems
    if "." not in name:
        return [invalid("", text, "should be a domain with at least two segments separated by dots")]
    return [problem for label in name.split(".") for problem in names.dns_label(label)][:1]


def _slice(address_list: Check) -> Check:
    hints = fields(
        forZones=_up_to(8, _distinct_names, each(fields(name=names.label_value))),
        forNodes=_up_to(8, _distinct_names, each(fields(name=names.dns_subdomain))),
    )
    endpoint = fields(
        addresses=required(max_items(100), address_list),
        hostname=names.dns_label,
        nodeName=names.dns_subdomain,
        hints=hints,
    )
    port = fields(name=unless_empty(names.dns_label), protocol=addresses.protocol, appProtocol=names.qualified_name)
    return fields(
        addressType=required(one_of("FQDN", "IPv4", "IPv6")),
        endpoints=_up_to(1000, each(endpoint)),
        ports=_up_to(20_000, _distinct_names, each(port)),
    )


def _ipv6(text: str) -> Problems:
    return addresses.canonical_ip(text) if minor_version() >= 33 else addresses.ip(text)


_BY_ADDRESS_TYPE = {
    "IPv4": _slice(_ips("IPv4", addresses.ip)),
    "IPv6": _slice(_ips("IPv6", _ipv6)),
    "FQDN": _slice(each(_domain_name)),
}
_OF_UNKNOWN_TYPE = _slice(each())
_FIXED = immutable("addressType")


def _listed(items: list[str]) -> str:
    return abridged(items, len(items)) or "<unset>"


def _ports_cell(obj: Object, _: float) -> str:
    return _listed([str(port.get("port", port["name"])) for port in obj["ports"] or ()])


def _endpoints_cell(obj: Object, _: float) -> str:
    return _listed([address for endpoint in obj["endpoints"] or () for address in endpoint["addresses"]])


def _validate(obj: Object) -> Problems:
    return _BY_ADDRESS_TYPE.get(obj["addressType"], _OF_UNKNOWN_TYPE)(obj)


def _validate_update(obj: Object, old: Object) -> Problems:
    # Endpoints that stay as they were are not validated again.
    changed = {**obj, "endpoints": None} if obj["endpoints"] == old["endpoints"] else obj
    return [*_validate(changed), *_FIXED(obj, old)]


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if obj["addressType"] == "FQDN":
        if old is None:
            yield "spec.addressType: FQDN endpoints are deprecated"
    elif at(obj, "metadata", "labels", "endpointslice.kubernetes.io/managed-by") not in _CONTROLLERS:
        for position, endpoint in enumerate(obj["endpoints"] or ()):
            for index, address in enumerate(endpoint["addresses"]):
                yield from addresses.ip_warnings(f"endpoints[{position}].addresses[{index}]", address)


class EndpointSlices(Strategy):
    generation_fields = ("addressType", "endpoints", "ports")
    table = Table(
        NAME,
        Column("AddressType", value_at("addressType")),
        Column("Ports", _ports_cell),
        Column("Endpoints", _endpoints_cell),
        AGE,
    )
    validation = Validation(_validate, _validate_update, warnings=_warnings)

    def default(self, obj: Object) -> None:
        for port in obj["ports"] or ():
            port.setdefault("name", "")
            port.setdefault("protocol", "TCP")

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        for endpoint in obj["endpoints"] or ():
            endpoint.pop("deprecatedTopology", None)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        # Labels say which Service a slice belongs to, so they count as its content.
        if obj["metadata"].get("labels") != old["metadata"].get("labels") or obj["endpoints"] != old["endpoints"]:
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1
        if obj["endpoints"] != old["endpoints"]:
            self.prepare_create(obj, attributes)


STRATEGY = EndpointSlices
