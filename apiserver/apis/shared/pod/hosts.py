"""Checks of what a pod takes from its node: its namespaces, its ports and its operating system."""

from apiserver.apis.shared.pod.spec import located_containers
from apiserver.meta import Object, names
from apiserver.meta.checks import at, if_has, if_mentions
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problems, forbidden, invalid, missing, too_long, under, unsupported

_LONGEST_HOSTNAME = 64
_PROFILES = ("appArmorProfile", "seLinuxOptions", "seccompProfile", "runAsUser", "runAsGroup")
# For each system, what has no meaning there: in the spec, in its security context, and in those of containers.
_FOREIGN = {
    "linux": ((), ("windowsOptions",), ("windowsOptions",)),
    "windows": (
        ("hostUsers", "hostPID", "hostIPC", "shareProcessNamespace"),
        (
            *_PROFILES,
            *("fsGroup", "fsGroupChangePolicy", "sysctls", "seLinuxChangePolicy"),
            *("supplementalGroups", "supplementalGroupsPolicy"),
        ),
        (*_PROFILES, "capabilities", "readOnlyRootFilesystem", "privileged", "allowPrivilegeEscalation", "procMount"),
    ),
}


@if_has("os")
def operating_system(spec: Object) -> Problems:
    system = spec["os"]["name"]
    if system not in _FOREIGN:
        return [unsupported("os", system, _FOREIGN) if system else missing("os.name")]
    in_spec, in_pod_context, in_container_context = _FOREIGN[system]
    paths = [name for name in in_spec if name in spec]
    paths += [f"securityContext.{name}" for name in in_pod_context if name in spec["securityContext"]]
    for path, container in located_containers(spec):
        context = container.get("securityContext", ())
        paths += [f"{path}.securityContext.{name}" for name in in_container_context if name in context]
    return [forbidden(path, f"cannot be set for a {system} pod") for path in paths]


@if_has("hostPID", "hostUsers", "hostNetwork")
def host_namespaces(spec: Object) -> Problems:
    if spec.get("shareProcessNamespace") and "hostPID" in spec:
        yield invalid("securityContext.shareProcessNamespace", True, "cannot be combined with hostPID")
    if spec.get("hostUsers") is False:
        # Upstream reports two of them with a capital.
        reported = {"hostNetwork": "hostNetwork", "hostPID": "HostPID", "hostIPC": "HostIPC"}
        paths = [path for name, path in reported.items() if name in spec]
        if minor_version() >= 34:
            paths += [f"{path}.volumeDevices" for path, c in located_containers(spec) if "volumeDevices" in c]
        yield from (forbidden(path, "cannot be set when hostUsers is false") for path in paths)
    if "hostNetwork" in spec:
        for path, container in located_containers(spec, ("containers",)):
            for index, port in enumerate(container.get("ports", ())):
                if port.get("hostPort", port["containerPort"]) != port["containerPort"]:
                    why = "must match containerPort when hostNetwork is true"
                    yield invalid(f"{path}.ports[{index}].hostPort", port["hostPort"], why)


@if_has("hostnameOverride")
def hostname_override(spec: Object) -> Problems:
    name = spec["hostnameOverride"]
    for other in ("setHostnameAsFQDN", "hostNetwork"):
        if spec.get(other):
            yield forbidden("hostnameOverride", f"may not be specified when {other} is true")
    if len(name) > _LONGEST_HOSTNAME:
        yield too_long("hostnameOverride", _LONGEST_HOSTNAME)
    yield from under("hostnameOverride", names.dns_subdomain(name))


@if_mentions("hostProcess")
def host_processes(spec: Object) -> Problems:
    """On Windows, either every container of a pod is a process of the host, or none is."""
    of_pod = at(spec["securityContext"], "windowsOptions", "hostProcess")
    effective = []
    for path, container in located_containers(spec):
        own = at(container.get("securityContext"), "windowsOptions", "hostProcess")
        if None not in (own, of_pod) and own != of_pod:
            yield invalid(f"{path}.securityContext.windowsOptions.hostProcess", own, "must agree with the pod's")
        effective.append(of_pod if own is None else own)
    if any(effective):
        if not all(effective):
            yield invalid("", "", "if one container is a hostProcess container, all must be")
        if "hostNetwork" not in spec:
            yield invalid("hostNetwork", False, "must be true for a pod with hostProcess containers")
