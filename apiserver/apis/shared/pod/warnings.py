"""What a pod spec may say, but probably should not."""

from collections.abc import Iterator
from itertools import islice

from apiserver.apis.shared.pod.spec import (
    APP_ARMOR_PREFIX,
    CONTAINER_LISTS,
    POD_SECCOMP_ANNOTATION,
    PREFERRED,
    REQUIRED,
    SECCOMP_PREFIX,
    containers,
    located_containers,
    pod_affinity_terms,
    projections,
)
from apiserver.meta import Object, names
from apiserver.meta.addresses import ip_warnings
from apiserver.meta.checks import at
from apiserver.meta.features import minor_version
from apiserver.meta.problems import quote
from apiserver.meta.quantity import is_whole

# Some warnings compare every pair of a list's items. These bound the work that a huge list can cause.
_MOST_WARNINGS = 1000
_MOST_COMPARED = 256
# Each with its successor.
DEPRECATED_NODE_LABELS = {
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "node-role.kubernetes.io/master": "node-role.kubernetes.io/control-plane",
}
_IGNORED_ANNOTATIONS = {
    "scheduler.alpha.kubernetes.io/critical-pod": "priorityClassName",
    "security.alpha.kubernetes.io/sysctls": "sysctls",
    "security.alpha.kubernetes.io/unsafe-sysctls": "sysctls",
}
_DEPRECATED_VOLUMES = {
    *("photonPersistentDisk", "gitRepo", "scaleIO", "flocker", "storageos", "quobyte", "glusterfs", "cephfs", "rbd"),
}


def spec_warnings(holder: Object, prefix: str = "") -> list[str]:
    """`prefix` leads to a template, and ends in a dot. A pod has none."""
    spec = holder["spec"]
    warnings = []
    for fields, warn in _ABOUT_FIELDS:
        if not spec.keys().isdisjoint(fields):
            for warning in islice(warn(spec), _MOST_WARNINGS):
                warnings.append(f"{prefix}spec.{warning}")
    annotations = holder["metadata"].get("annotations", {})
    if "kubernetes.io/" in "".join(annotations):
        replaced = _replaced_annotations(spec, in_template=bool(prefix))
        warnings += [annotation_warning(key, field, prefix) for key, field in replaced.items() if key in annotations]
    return warnings


def annotation_warning(key: str, field: str, prefix: str = "") -> str:
    return f"{prefix}metadata.annotations[{key}]: deprecated; use the {quote(field)} field instead"


def _replaced_annotations(spec: Object, *, in_template: bool) -> dict[str, str]:
    replaced = dict(_IGNORED_ANNOTATIONS)
    of_pod = spec["securityContext"]
    if "seccompProfile" not in of_pod:
        replaced[POD_SECCOMP_ANNOTATION] = "seccompProfile"
    for container in containers(spec):
        own = container.get("securityContext", ())
        if "seccompProfile" not in own:
            replaced[SECCOMP_PREFIX + container["name"]] = "seccompProfile"
        if in_template and "appArmorProfile" not in own and "appArmorProfile" not in of_pod:
            replaced[APP_ARMOR_PREFIX + container["name"]] = "appArmorProfile"
    return replaced


def node_label_warnings(path: str, key: str) -> list[str]:
    successor = DEPRECATED_NODE_LABELS.get(key)
    return [f"{path}: {key} is deprecated; use {quote(successor)} instead"] if successor else []


def node_term_warnings(path: str, term: Object) -> Iterator[str]:
    for index, expression in enumerate(term.get("matchExpressions", ())):
        yield from node_label_warnings(f"{path}.matchExpressions[{index}].key", expression["key"])
        for position, value in enumerate(expression.get("values", ()) if minor_version() >= 33 else ()):
            for problem in names.label_value(value):
                yield f"{path}.matchExpressions[{index}].values[{position}]: {problem.message}"


def _placement(spec: Object) -> Iterator[str]:
    for key in spec.get("nodeSelector", ()):
        yield from node_label_warnings(f"nodeSelector[{key}]", key)
    selecting = [
        (f"topologySpreadConstraints[{i}]", c) for i, c in enumerate(spec.get("topologySpreadConstraints", ()))
    ]
    for path, constraint in selecting:
        yield from node_label_warnings(f"{path}.topologyKey", constraint["topologyKey"])
    if "affinity" in spec:
        selecting += pod_affinity_terms(spec)
        nodes = spec["affinity"].get("nodeAffinity", {})
        path = "affinity.nodeAffinity"
        for index, term in enumerate(at(nodes, REQUIRED, "nodeSelectorTerms") or ()):
            yield from node_term_warnings(f"{path}.{REQUIRED}.nodeSelectorTerms[{index}]", term)
        for index, term in enumerate(nodes.get(PREFERRED, ())):
            yield from node_term_warnings(f"{path}.{PREFERRED}[{index}].preference", term["preference"])
    for path, term in selecting:
        if "labelSelector" not in term:
            yield f"{path}.labelSelector: a null labelSelector matches no pod"


def _fractional_bytes(stated: Object, resources: tuple[str, ...] = ("memory", "ephemeral-storage")) -> Iterator[str]:
    """Each warning is to follow the path of the resource list."""
    for name in resources:
        if name in stated and not is_whole(stated[name]):
            yield f"[{name}]: fractional byte value {quote(stated[name])} is invalid, must be an integer"


def _volumes(spec: Object) -> Iterator[str]:
    for index, volume in enumerate(spec["volumes"]):
        for warning in _of_volume(volume):
            yield f"volumes[{index}]{warning}"


def _of_volume(volume: Object) -> Iterator[str]:
    if not _DEPRECATED_VOLUMES.isdisjoint(volume):
        for name in sorted(volume.keys() & _DEPRECATED_VOLUMES):
            yield f".{name}: this volume type is deprecated"
    if "ephemeral" in volume:
        for side, stated in (at(volume, "ephemeral", "volumeClaimTemplate", "spec", "resources") or {}).items():
            for warning in _fractional_bytes(stated, ("storage",)):
                yield f".ephemeral.volumeClaimTemplate.spec.resources.{side}{warning}"
    files = list(_files(volume))
    if sources := projections(volume):
        if {} in sources:
            yield ".projected: a source is empty"
        files += [file for source in sources for file in _files(source)]
    for position, (file, origin) in enumerate(files[:_MOST_COMPARED]):
        for other, other_origin in files[:position]:
            if f"{file}/".startswith(f"{other}/") or other.startswith(f"{file}/"):
                yield f": overlapping paths: {quote(file)} ({origin}) with {quote(other)} ({other_origin})"


def _files(source: Object) -> Iterator[tuple[str, str]]:
    for name in ("configMap", "secret", "downwardAPI", "serviceAccountToken"):
        if (found := source.get(name)) and ("items" in found or name == "serviceAccountToken"):
            origin = f"{name} {found.get('name', '')}".strip()
            items = [found] if name == "serviceAccountToken" else found["items"] or ()
            yield from ((item["path"].rstrip("/"), origin) for item in items)


def _pod_settings(spec: Object) -> Iterator[str]:
    for group, key in (("hostAliases", "ip"), ("imagePullSecrets", "name")):
        seen = set()
        for index, item in enumerate(spec.get(group, ())):
            path = f"{group}[{index}].{key}"
            value = item.get(key, "")
            if value in seen:
                yield f"{path}: duplicate {key} {quote(value)}"
            seen.add(value)
            if key == "ip":
                yield from ip_warnings(path, value)
            elif not value:
                yield f"{path}: invalid empty name"
    for index, server in enumerate(at(spec, "dnsConfig", "nameservers") or ()):
        yield from ip_warnings(f"dnsConfig.nameservers[{index}]", server)
    if "overhead" in spec:
        yield from (f"overhead{warning}" for warning in _fractional_bytes(spec["overhead"]))


def _grace_period(spec: Object) -> Iterator[str]:
    if spec["terminationGracePeriodSeconds"] < 0:
        yield "terminationGracePeriodSeconds: a negative value is treated as 1"


def _containers(spec: Object) -> Iterator[str]:
    ports: list[tuple[str, Object]] = []
    for path, container in located_containers(spec):
        for side in ("limits", "requests"):
            if stated := container["resources"].get(side):
                for warning in _fractional_bytes(stated):
                    yield f"{path}.resources.{side}{warning}"
        seen = set()
        for index, variable in enumerate(container.get("env", ())):
            name = variable["name"]
            if name in seen and not _builds_on_itself(variable):
                yield f"{path}.env[{index}]: hides previous definition of {quote(name)}"
            seen.add(name)
        for index, port in enumerate(container.get("ports", ())):
            ports.append((f"{path}.ports[{index}]", port))
    if ports:
        yield from _ports(ports)


def _builds_on_itself(variable: Object) -> bool:
    """PATH=$(PATH):/opt builds on the earlier value, and so does not hide it."""
    reference = f"$({variable['name']})"
    value: str = variable.get("value", "")
    return reference in value and value != reference


def _ports(ports: list[tuple[str, Object]]) -> Iterator[str]:
    by_number: dict[tuple[int, str], list[tuple[str, Object]]] = {}
    by_name: dict[str, str] = {}
    for path, port in ports:
        if "hostIP" in port and "hostPort" not in port:
            yield f"{path}: hostIP set without hostPort"
        if "name" in port and (first := by_name.setdefault(port["name"], path)) != path and minor_version() >= 33:
            yield f"{path}: duplicate port name {quote(port['name'])}; services and probes will use {first}"
        alike = by_number.setdefault((port["containerPort"], port["protocol"]), [])
        for other_path, other in alike[:_MOST_COMPARED]:
            if clash := _port_clash(port, other):
                yield f"{path}: {clash} port definition with {other_path}"
        alike.append((path, port))


def _port_clash(port: Object, other: Object) -> str:
    same_port = port.get("hostPort") == other.get("hostPort")
    if same_port and port.get("hostIP") == other.get("hostIP"):
        return "duplicate"
    if "hostPort" not in port or "hostPort" not in other:
        return "overlapping"
    return "ambiguous" if same_port and ("hostIP" in port) != ("hostIP" in other) else ""


# Each source of warnings, with the fields of the spec that it reads. It runs only if the spec has one of them.
_ABOUT_FIELDS = (
    (("nodeSelector", "topologySpreadConstraints", "affinity"), _placement),
    (("volumes",), _volumes),
    (("hostAliases", "imagePullSecrets", "dnsConfig", "overhead"), _pod_settings),
    (("terminationGracePeriodSeconds",), _grace_period),
    (CONTAINER_LISTS, _containers),
)
