"""What a new server says of itself and starts with: discovery, OpenAPI, default roles and other default objects."""

from itertools import product

from tests.differential.comparing import first_difference
from tests.differential.trial import Case

_AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
_RBAC = "/apis/rbac.authorization.k8s.io/v1"
_DEFAULT_OBJECTS = (
    *(f"{_RBAC}/{plural}" for plural in ("clusterroles", "clusterrolebindings", "roles", "rolebindings")),
    "/apis/apiregistration.k8s.io/v1/apiservices",
    "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas",
    "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations",
    "/apis/networking.k8s.io/v1/servicecidrs",
    "/apis/scheduling.k8s.io/v1/priorityclasses",
)
# The controller manager fills in their rules. This server has them from the start.
_AGGREGATED_ROLES = ("admin", "edit", "view")
_ABSENT = "<absent>"


def cases(reference, ours):
    """One for each fact that either server states."""
    theirs, mine = (dict(_facts(server)) for server in (reference, ours))
    for name in sorted(theirs.keys() | mine.keys()):
        difference = first_difference("object", theirs.get(name, _ABSENT), mine.get(name, _ABSENT), name)
        yield Case(name[0], "get", " ".join(name[1:]), True, difference)


def _facts(server):
    version = server.send("GET", "/version").body
    yield ("discovery", "version"), {key: value for key, value in version.items() if key.lower().endswith("minor")}
    groups = [
        group for root in ("/api", "/apis") for group in server.send("GET", root, None, _AGGREGATED).body["items"]
    ]
    versions = [(group["metadata"].get("name"), each) for group in groups for each in group["versions"]]
    paths = [f"apis/{group}/{each['version']}" if group else "api/v1" for group, each in versions]
    yield ("discovery", "order"), paths
    for path, (_, version) in zip(paths, versions, strict=True):
        yield from ((("discovery", path, each["resource"]), each) for each in version["resources"])
        yield from _openapi(server.send("GET", f"/openapi/v3/{path}").body)
    for collection in _DEFAULT_OBJECTS:
        for obj in server.send("GET", collection).body.get("items", ()):
            yield from _default_object(collection.rpartition("/")[2], obj)


def _openapi(document):
    for name, schema in document["components"]["schemas"].items():
        for field, facts in schema.pop("properties", {}).items():
            yield ("openapi", name, field), _meaning(facts)
        yield ("openapi", name), sorted(schema.get("required", ()))


def _meaning(schema):
    """Without prose, the wrapping that prose needs around a reference, and a list type on what is not a list."""
    idle = ("description", "allOf") if "items" in schema else ("description", "allOf", "x-kubernetes-list-type")
    return {key: value for key, value in schema.items() if key not in idle} | schema.get("allOf", [{}])[0]


def _default_object(plural, obj):
    metadata = obj.pop("metadata")
    name = ("default objects", plural, metadata.get("namespace", ""), metadata["name"])
    obj = {key: value for key, value in obj.items() if key not in ("status", "description")}
    rules = obj.pop("rules", None) or ()
    yield name, {**obj, "labels": metadata.get("labels"), "annotations": metadata.get("annotations")}
    if metadata["name"] not in _AGGREGATED_ROLES:
        yield from (((*name, right), "granted") for right in _rights(rules))


def _rights(rules):
    for rule in rules:
        resources = product(rule.get("apiGroups", ()), rule.get("resources", ()), rule.get("resourceNames", [""]))
        targets = [*map("/".join, resources), *rule.get("nonResourceURLs", ())]
        yield from map(" ".join, product(rule["verbs"], targets))
