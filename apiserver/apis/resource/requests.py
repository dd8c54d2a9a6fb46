"""The requests for devices in the spec of a ResourceClaim or of its template."""

from apiserver.apis.resource import devices
from apiserver.apis.resource.versions import nested_request
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, at, each, fields, one_of, required
from apiserver.meta.features import feature_is_on, minor_version
from apiserver.meta.problems import Problems, forbidden, invalid, missing, under, unsupported

ADMIN_LABEL = "resource.kubernetes.io/admin-access"
MOST_REQUESTS = 32
_MODES = ("All", "ExactCount")


def _requests(spec: Object) -> list[Object]:
    return spec["devices"]["requests"] or []


def _alternatives(spec: Object) -> list[Object]:
    """Each way in which a request can be met."""
    exact = [request["exactly"] for request in _requests(spec) if "exactly" in request]
    # In v1beta1, a request that names a class is its own alternative.
    exact += [request for request in _requests(spec) if request.get("deviceClassName")]
    return exact + [option for request in _requests(spec) for option in request.get("firstAvailable", ())]


def default_spec(spec: Object, minor: int) -> None:
    # 1.32 has no firstAvailable, so it gives defaults even to a request that names no class.
    unnamed = [request for request in _requests(spec) if minor < 33 and request.get("deviceClassName") == ""]
    for alternative in _alternatives(spec) + unnamed:
        if alternative.setdefault("allocationMode", "ExactCount") == "ExactCount":
            alternative.setdefault("count", 1)


def _count_suits_mode(alternative: Object) -> Problems:
    mode = alternative.get("allocationMode", "")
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
    effect=devices.taint_effect,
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
_nested_request = fields(_has_one_way, name=names.dns_label, exactly=_alternative, firstAvailable=_subrequests)
_request_of_1_32 = fields(_alternative, name=names.dns_label)


def _request(request: Object) -> Problems:
    """Since 1.33 a problem has the path of v1, in whichever version it was sent."""
    if minor_version() < 33 and "deviceClassName" in request:
        return _request_of_1_32(request)
    return _nested_request(nested_request(request))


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
    return [missing("" if feature_is_on("DRAConsumableCapacity") else "matchAttribute")]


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
