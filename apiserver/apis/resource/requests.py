"""The requests for devices in the spec of a ResourceClaim or of its template."""

from apiserver.apis.resource import devices
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, at, each, fields, one_of, required
from apiserver.meta.problems import Problems, forbidden, invalid, missing, under, unsupported

ADMIN_LABEL = "resource.kubernetes.io/admin-access"
MOST_REQUESTS = 32
_MODES = ("All", "ExactCount")


def _requests(spec: Object) -> list[Object]:
    return spec["devices"]["requests"] or []


def _alternatives(spec: Object) -> list[Object]:
    """Each way in which a request can be met."""
    exact = [request["exactly"] for request in _requests(spec) if "exactly" in request]
    return exact + [option for request in _requests(spec) for option in request.get("firstAvailable", ())]


def default_spec(spec: Object) -> None:
    for alternative in _alternatives(spec):
        if alternative.setdefault("allocationMode", "ExactCount") == "ExactCount":
            alternative.setdefault("count", 1)


def drop_disabled_fields(spec: Object, old_spec: Object | None = None) -> None:
    """Consumable capacity is switched off. A spec that has not changed keeps what it has."""
    if spec != old_spec:
        devices.drop_fields(_alternatives(spec), "capacity")


def _count_suits_mode(alternative: Object) -> Problems:
    mode = alternative["allocationMode"]
    count = alternative.get("count", 0)
    if mode not in _MODES:
        yield unsupported("allocationMode", mode, _MODES)
    elif mode == "All" and count:
        yield invalid("count", count, "must not be specified when allocationMode is 'All'")
    elif mode == "ExactCount" and count <= 0:
        yield invalid("count", count, "must be greater than zero")


def _value_suits_operator(toleration: Object) -> Problems:
    operator = toleration["operator"]
    value = toleration.get("value", "")
    if operator == "Exists" and value:
        return [invalid("value", value, "must be empty when the operator is Exists")]
    return under("value", names.label_value(value)) if operator == "Equal" else ()


_toleration = fields(
    _value_suits_operator,
    key=names.qualified_name,
    operator=one_of("Equal", "Exists"),
    effect=one_of("NoExecute", "NoSchedule"),
)
_alternative = fields(
    _count_suits_mode,
    deviceClassName=required(names.dns_subdomain),
    selectors=devices.selectors,
    tolerations=each(_toleration),
)


def _has_one_way(request: Object) -> Problems:
    if (count := ("exactly" in request) + ("firstAvailable" in request)) != 1:
        why = "needs one of exactly and firstAvailable"
        yield invalid("", request["name"], why) if count else missing("", why)


_subrequests = devices.named_listing(8, fields(_alternative, name=names.dns_label))
_request = fields(_has_one_way, name=names.dns_label, exactly=_alternative, firstAvailable=_subrequests)


def reference_to_request(spec: Object) -> Check:
    """Checks a name such as `request` or `request/alternative`."""
    known = {request["name"] for request in _requests(spec)}
    known |= {f"{r['name']}/{option['name']}" for r in _requests(spec) for option in r.get("firstAvailable", ())}

    def check_reference(name: str) -> Problems:
        for part in name.split("/")[:2]:
            yield from names.dns_label(part)
        if name not in known:
            yield invalid("", name, "must name a request of the claim, or a request, a '/' and a subrequest")

    return check_reference


def references_to_requests(spec: Object) -> Check:
    return fields(requests=devices.listing(MOST_REQUESTS, reference_to_request(spec), str))


def _names_an_attribute(constraint: Object) -> Problems:
    if name := next(filter(constraint.__contains__, ("matchAttribute", "distinctAttribute")), None):
        return under(name, devices.full_attribute_name(constraint[name]))
    return [missing("matchAttribute")]


def check_spec(spec: Object) -> Problems:
    references = references_to_requests(spec)
    check = fields(
        requests=devices.named_listing(MOST_REQUESTS, _request),
        constraints=devices.listing(32, all_of(references, _names_an_attribute)),
        config=devices.listing(32, all_of(references, devices.configuration)),
    )
    return under("devices", check(spec["devices"]))


async def check_admin_access(
    context: Context, attributes: Attributes, path: str, listed: list[Object] | None
) -> Problems:
    """Only a namespace that is labelled for it may hold requests for, or grants of, admin access."""
    index = next((i for i, item in enumerate(listed or ()) if item.get("exactly", item).get("adminAccess")), None)
    if index is None:
        return ()
    namespace = await context.client.get("namespaces", attributes.namespace)
    if at(namespace, "metadata", "labels", ADMIN_LABEL) == "true":
        return ()
    return [forbidden(f"{path}[{index}].adminAccess", f"needs the label {ADMIN_LABEL}=true on the namespace")]
