"""Nodes. A kubelet registers its node with a status, so a create keeps it."""

from collections.abc import Iterable

from apiserver.apis.shared.claim_spec import round_quantities
from apiserver.apis.shared.pod.affinity import TAINT_EFFECTS
from apiserver.apis.shared.pod.annotations import encoded_list
from apiserver.apis.shared.pod.resources import resource_amount
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.addresses import cidr, cidr_warnings, family, parse_cidr
from apiserver.meta.checks import all_of, at, each, fields, one_of, positive, required, unique
from apiserver.meta.conditions import condition
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problem, Problems, duplicate, forbidden, invalid, under
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, NONE, Cell, Column, Table, value_at
from apiserver.registry.validation import Validation

_TAINTS_ANNOTATION = "scheduler.alpha.kubernetes.io/taints"
_ROLE_PREFIX = "node-role.kubernetes.io/"
_ROLE_LABEL = "kubernetes.io/role"
_UNKNOWN = "<unknown>"
_taint = fields(key=names.qualified_name, value=names.label_value, effect=required(one_of(*TAINT_EFFECTS)))


def _distinct(items: list[Object], *identity: str) -> Problems:
    seen = set()
    for index, item in enumerate(items):
        if (found := tuple(item[name] for name in identity)) in seen:
            yield duplicate(f"[{index}]", found)
        seen.add(found)


_taints = all_of(each(_taint), lambda taints: _distinct(taints, "key", "effect"))
_cidrs = each(cidr)


def _amounts(stated: dict[str, str]) -> Problems:
    return [problem.under(name) for name, text in stated.items() for problem in resource_amount(name, text)]


def _ranges(ranges: list[str]) -> Problems:
    yield from _cidrs(ranges)
    if minor_version() < 33:
        yield from unique()(ranges)
    if len(ranges) > 1 and any(parse_cidr(text) is None for text in ranges):
        yield Problem("InternalError", "", detail="the IP families of these CIDRs cannot be told")
    if len(ranges) > 1 and sorted(family(parse_cidr(text)) for text in ranges) != ["IPv4", "IPv6"]:
        yield invalid("", ranges, "may have at most one CIDR of each IP family")


_resources = fields(status=fields(capacity=_amounts, allocatable=_amounts))
_ranges_and_swap = fields(spec=fields(podCIDRs=_ranges), status=fields(nodeInfo=fields(swap=fields(capacity=positive))))


def _at_any_write(node: Object) -> Problems:
    yield from _resources(node)
    # Upstream reports taints as if they were metadata.
    yield from under("metadata.taints", _taints(node["spec"].get("taints", [])))
    if text := at(node, "metadata", "annotations", _TAINTS_ANNOTATION):
        yield from under("metadata.annotations", encoded_list(_TAINTS_ANNOTATION, text, "NodeSpec", _taints))


def _update(node: Object, old: Object) -> Problems:
    yield from _at_any_write(node)
    yield from under("status.addresses", _distinct(node["status"].get("addresses", []), "type", "address"))
    for name in ("podCIDRs", "providerID"):
        if name in old["spec"] and node["spec"].get(name) != old["spec"][name]:
            yield forbidden(f"spec.{name}", "cannot be changed once set")
    if node["spec"].get("externalID") != old["spec"].get("externalID"):
        yield forbidden("spec.externalID", "cannot be changed")


def _drop_dynamic_configuration(node: Object) -> None:
    """The kubelet no longer takes its configuration from the API."""
    node["spec"].pop("configSource", None)
    node["status"].pop("config", None)


class NodeStatus(Status):
    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        obj["status"].pop("config", None)

    def validate(self, obj: Object, old: Object) -> Problems:
        return _update(obj, old)


def _state(node: Object, _: float) -> str:
    ready = condition(node, "Ready")
    if not ready:
        state = "Unknown"
    elif ready["status"] == "True":
        state = "Ready"
    else:
        state = "NotReady"
    return f"{state},SchedulingDisabled" if "unschedulable" in node["spec"] else state


def _roles(node: Object, _: float) -> str:
    labels = node["metadata"].get("labels", {})
    roles = {key.removeprefix(_ROLE_PREFIX) for key in labels if key.startswith(_ROLE_PREFIX)}
    return ",".join(sorted((roles | {labels.get(_ROLE_LABEL, "")}) - {""})) or NONE


def _address(wanted: str) -> Cell:
    return lambda node, _: next(
        (a["address"] for a in node["status"].get("addresses", ()) if a["type"] == wanted), NONE
    )


def _validate(obj: Object) -> Problems:
    return [*_at_any_write(obj), *_ranges_and_swap(obj)]


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_update(obj, old), *_ranges_and_swap(obj)]


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if "externalID" in obj["spec"]:
        yield "spec.externalID: deprecated, and not used by Kubernetes"
    for index, text in enumerate(obj["spec"].get("podCIDRs", ())):
        yield from cidr_warnings(f"spec.podCIDRs[{index}]", text)


class Nodes(Strategy):
    keeps_status_on_create = True
    selectable_fields = {"spec.unschedulable": text_at("spec.unschedulable", "false")}
    subresources = {"status": NodeStatus()}
    table = Table(
        NAME,
        Column("Status", _state),
        Column("Roles", _roles),
        AGE,
        Column("Version", value_at("status.nodeInfo.kubeletVersion")),
        Column("Internal-IP", _address("InternalIP"), priority=1),
        Column("External-IP", _address("ExternalIP"), priority=1),
        Column("OS-Image", value_at("status.nodeInfo.osImage", _UNKNOWN), priority=1),
        Column("Kernel-Version", value_at("status.nodeInfo.kernelVersion", _UNKNOWN), priority=1),
        Column("Container-Runtime", value_at("status.nodeInfo.containerRuntimeVersion", _UNKNOWN), priority=1),
    )
    validation = Validation(_validate, _validate_update, warnings=_warnings)

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        status = obj["status"]
        # Older clients know only podCIDR, so it wins where the two disagree.
        first = spec.get("podCIDRs", [""])[0]
        if spec.get("podCIDR", first) != first:
            spec["podCIDRs"] = [spec["podCIDR"]]
        elif first:
            spec["podCIDR"] = first
        if "capacity" in status:
            status.setdefault("allocatable", status["capacity"])
        round_quantities(status, "capacity", "allocatable")

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        _drop_dynamic_configuration(obj)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        obj["spec"].pop("configSource", None)


STRATEGY = Nodes
