"""APIServices. `aggregation` acts on them."""

from apiserver.apis.apiregistration.initial import LOCAL
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.addresses import port_number
from apiserver.meta.checks import between, each, even_if_absent, fields, one_of, required
from apiserver.meta.conditions import condition
from apiserver.meta.problems import Problems, invalid, missing
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation


def _named_after_version(obj: Object) -> Problems:
    wanted = f"{obj['spec'].get('version', '')}.{obj['spec'].get('group', '')}"
    if (name := obj["metadata"].get("name", wanted)) != wanted:
        yield invalid("metadata.name", name, f"must be the version, a dot and the group: {wanted}")


def _has_group(spec: Object) -> Problems:
    if "group" not in spec and spec.get("version") != "v1":
        yield missing("group", "only v1 may have an empty group")


def _trust_suits_service(spec: Object) -> Problems:
    stated = [name for name in ("caBundle", "insecureSkipTLSVerify") if name in spec]
    if "service" not in spec:
        yield from (invalid(name, spec[name], "may be set only together with a service") for name in stated)
    elif len(stated) > 1:
        yield invalid("insecureSkipTLSVerify", True, "may not be true if caBundle is present")


_spec = fields(
    _has_group,
    _trust_suits_service,
    group=names.dns_subdomain,
    version=even_if_absent("", names.dns_1035_label),
    groupPriorityMinimum=between(1, 20_000),
    versionPriority=between(1, 1000),
    service=fields(namespace=required(), name=required(), port=port_number),
)
_API_SERVICE = fields(_named_after_version, spec=_spec)
_status = fields(conditions=each(fields(status=one_of("True", "False", "Unknown"))))


def _service(obj: Object, _: float) -> str:
    service = obj["spec"].get("service")
    return f"{service['namespace']}/{service['name']}" if service else "Local"


def _availability(obj: Object, _: float) -> str:
    found = condition(obj, "Available")
    status: str = found.get("status", "Unknown")
    return f"{status} ({found['reason']})" if status != "True" and "reason" in found else status


class ApiServices(Strategy):
    updates_unconditionally = False
    table = Table(NAME, Column("Service", _service), Column("Available", _availability), AGE)
    subresources = {
        "status": Status(_status, keeps_metadata=("labels", "annotations", "finalizers", "ownerReferences"))
    }
    validation = Validation(_API_SERVICE, check_name=names.path_segment, demands_qualified_finalizers=False)

    def default(self, obj: Object) -> None:
        if "service" in obj["spec"]:
            obj["spec"]["service"].setdefault("port", 443)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        if "service" not in obj["spec"]:
            obj["status"] = {"conditions": [{**LOCAL, "lastTransitionTime": obj["metadata"]["creationTimestamp"]}]}


STRATEGY = ApiServices
