"""The Pod Security Standards: what the baseline and restricted levels forbid, in each version of Kubernetes.

A control takes a pod's spec, its annotations and the minor version, and returns whatever offends it.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from apiserver.apis.shared.pod.spec import (
    APP_ARMOR_PREFIX,
    POD_SECCOMP_ANNOTATION,
    SECCOMP_PREFIX,
    containers,
    handlers,
    is_windows,
)
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.problems import quote

LATEST = 37

_DEFAULT_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_CONFINING = ("RuntimeDefault", "Localhost")
_RESTRICTED_VOLUMES = {
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
}
# Each with the minor version that first allowed it.
_SELINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    **{
        f"net.ipv4.{name}": since
        for since, names in (
            (0, ("ip_local_port_range", "tcp_syncookies", "ping_group_range", "ip_unprivileged_port_start")),
            (27, ("ip_local_reserved_ports",)),
            (29, ("tcp_keepalive_time", "tcp_fin_timeout", "tcp_keepalive_intvl", "tcp_keepalive_probes")),
            (32, ("tcp_rmem", "tcp_wmem")),
            (37, ("tcp_slow_start_after_idle", "tcp_notsent_lowat")),
        )
        for name in names
    },
}
_SECCOMP_FIELDS_SINCE = 19
_WINDOWS_EXEMPT_SINCE = 25
_USER_NAMESPACES_EXEMPT_SINCE = 35


class Subject(NamedTuple):
    spec: Object
    annotations: dict[str, str]
    version: int


Find = Callable[[Subject], Iterable[str]]


def _contexts(spec: Object) -> list[tuple[str, Object]]:
    """The pod's security context, then those of its containers, each with its owner."""
    own = [(f"container {quote(c['name'])}", c.get("securityContext", {})) for c in containers(spec)]
    return [("pod", spec.get("securityContext", {})), *own]


def _where(path: str, offends: Callable[[Any], object]) -> Find:
    """The security contexts that have an offending value at a dotted path."""
    steps = path.split(".")

    def find(pod: Subject) -> Iterable[str]:
        for owner, context in _contexts(pod.spec):
            value = at(context, *steps)
            if value is not None and offends(value):
                yield f"{owner} sets {path}={quote(value)}"

    return find


def _demanded(path: str, satisfies: Callable[[Any], object], wanted: str) -> Find:
    """As `_where`, but each container needs a good value: its own, or else the pod's."""
    steps = path.split(".")
    wrong = _where(path, lambda value: not satisfies(value))

    def find(pod: Subject) -> Iterable[str]:
        (_, of_pod), *others = _contexts(pod.spec)
        unset = [owner for owner, context in others if at(context, *steps) is None and at(of_pod, *steps) is None]
        return [*wrong(pod), *(f"{owner} must set securityContext.{path} to {wanted}" for owner in unset)]

    return find


def _unless_windows(find: Find) -> Find:
    def find_elsewhere(pod: Subject) -> Iterable[str]:
        is_exempt = pod.version >= _WINDOWS_EXEMPT_SINCE and is_windows(pod.spec)
        return () if is_exempt else find(pod)

    return find_elsewhere


def _unless_in_user_namespace(find: Find) -> Find:
    """Skips a control for a pod with `hostUsers: false`, whose root is not the node's root."""

    def find_elsewhere(pod: Subject) -> Iterable[str]:
        is_exempt = pod.version >= _USER_NAMESPACES_EXEMPT_SINCE and pod.spec.get("hostUsers") is False
        return () if is_exempt else find(pod)

    return find_elsewhere


def _app_armor(pod: Subject) -> Iterable[str]:
    yield from _where("appArmorProfile.type", lambda name: name not in _CONFINING)(pod)
    for key, text in pod.annotations.items():
        if (
            key.startswith(APP_ARMOR_PREFIX)
            and text not in ("", "runtime/default")
            and not text.startswith("localhost/")
        ):
            yield f"annotation {key}={quote(text)}"


def _baseline_seccomp(pod: Subject) -> Iterable[str]:
    if pod.version >= _SECCOMP_FIELDS_SINCE:
        return _where("seccompProfile.type", lambda name: name not in _CONFINING)(pod)
    keys = (POD_SECCOMP_ANNOTATION, *(SECCOMP_PREFIX + container["name"] for container in containers(pod.spec)))
    stated = {key: pod.annotations[key] for key in keys if key in pod.annotations}
    return [f"annotation {key}={quote(text)}" for key, text in stated.items() if text == "unconfined"]


def _se_linux(pod: Subject) -> Iterable[str]:
    def offends(options: Object) -> bool:
        is_known = _SELINUX_TYPES.get(options.get("type", ""), LATEST + 1) <= pod.version
        return not is_known or "user" in options or "role" in options

    return _where("seLinuxOptions", offends)(pod)


def _sysctls(pod: Subject) -> Iterable[str]:
    names = (sysctl["name"] for sysctl in at(pod.spec, "securityContext", "sysctls") or ())
    return [name for name in names if _SYSCTLS.get(name, LATEST + 1) > pod.version]


def _host_namespaces(pod: Subject) -> Iterable[str]:
    return [f"{name}=true" for name in ("hostNetwork", "hostPID", "hostIPC") if name in pod.spec]


def _host_ports(pod: Subject) -> Iterable[str]:
    ports = ((c["name"], port) for c in containers(pod.spec) for port in c.get("ports", ()))
    return [f"container {quote(name)} uses hostPort {port['hostPort']}" for name, port in ports if "hostPort" in port]


def _probed_hosts(pod: Subject) -> Iterable[str]:
    for container in containers(pod.spec):
        hosts = (at(handler, action, "host") for handler in handlers(container) for action in ("httpGet", "tcpSocket"))
        yield from (f"container {quote(container['name'])} reaches host {quote(host)}" for host in hosts if host)


def _volumes(offends: Callable[[Object], bool]) -> Find:
    def find(pod: Subject) -> Iterable[str]:
        return [f"volume {quote(volume['name'])}" for volume in pod.spec.get("volumes", ()) if offends(volume)]

    return find


def _restricted_capabilities(pod: Subject) -> Iterable[str]:
    yield from _demanded("capabilities.drop", lambda names: "ALL" in names, '["ALL"]')(pod)
    yield from _where("capabilities.add", lambda names: {*names} - {"NET_BIND_SERVICE"})(pod)


class Control(NamedTuple):
    reason: str
    find: Find
    since: int = 0
    # The baseline control that a restricted one makes redundant.
    supersedes: str = ""


_unmasked_proc = _where("procMount", lambda name: name != "Default")
_BASELINE = (
    Control("forbidden AppArmor profile", _app_armor),
    Control("non-default capabilities", _where("capabilities.add", lambda names: {*names} - _DEFAULT_CAPABILITIES)),
    Control("host namespaces", _host_namespaces),
    Control("hostPath volumes", _volumes(lambda volume: "hostPath" in volume)),
    Control("hostPort", _host_ports),
    Control("probe or lifecycle host", _probed_hosts, since=34),
    Control("privileged", _where("privileged", bool)),
    Control("procMount", _unless_in_user_namespace(_unmasked_proc)),
    Control("seLinuxOptions", _se_linux),
    Control("seccompProfile", _baseline_seccomp),
    Control("forbidden sysctls", _sysctls),
    Control("hostProcess", _where("windowsOptions.hostProcess", bool)),
)
_RESTRICTED = (
    Control(
        "allowPrivilegeEscalation != false",
        _unless_windows(_demanded("allowPrivilegeEscalation", lambda allowed: not allowed, "false")),
        since=8,
    ),
    Control("unrestricted capabilities", _unless_windows(_restricted_capabilities), 22, "non-default capabilities"),
    Control("procMount", _unmasked_proc, _USER_NAMESPACES_EXEMPT_SINCE, "procMount"),
    Control("restricted volume types", _volumes(_RESTRICTED_VOLUMES.isdisjoint), supersedes="hostPath volumes"),
    Control("runAsNonRoot != true", _unless_in_user_namespace(_demanded("runAsNonRoot", bool, "true"))),
    Control("runAsUser=0", _unless_in_user_namespace(_where("runAsUser", lambda user: user == 0)), since=23),
    Control(
        "seccompProfile",
        _unless_windows(_demanded("seccompProfile.type", _CONFINING.__contains__, "RuntimeDefault or Localhost")),
        _SECCOMP_FIELDS_SINCE,
        "seccompProfile",
    ),
)


def violations(holder: Object, level: str, version: int) -> dict[str, str]:
    """For a pod or a template: each broken control's reason, with the details."""
    pod = Subject(holder["spec"], holder["metadata"].get("annotations", {}), min(version, LATEST))
    stricter = [control for control in _RESTRICTED if level == "restricted" and control.since <= pod.version]
    superseded = {control.supersedes for control in stricter}
    controls = [control for control in _BASELINE if control.since <= pod.version and control.reason not in superseded]
    return {control.reason: found for control in (*controls, *stricter) if (found := ", ".join(control.find(pod)))}
