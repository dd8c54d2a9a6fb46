"""kube-apiserver's flags as those of `apiserver serve`. Each one works, is said to have no effect, or is refused."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from apiserver.catalog.resources import builtin_resources
from apiserver.config import StartupError

# kube-apiserver's name, and that of `apiserver serve`.
_RENAMED = {"bind-address": "host", "secure-port": "port", "logging-format": "log-format"}
_SAME_NAME = (
    "anonymous-auth",
    "api-audiences",
    "audit-log-format",
    "audit-log-maxage",
    "audit-log-maxbackup",
    "audit-log-maxsize",
    "audit-log-path",
    "audit-policy-file",
    "authentication-config",
    "client-ca-file",
    "enable-priority-and-fairness",
    "max-mutating-requests-inflight",
    "max-requests-inflight",
    "service-account-issuer",
    "service-account-key-file",
    "service-account-signing-key-file",
    "service-cluster-ip-range",
    "tls-cert-file",
    "tls-private-key-file",
    "token-auth-file",
)
# Those that `apiserver serve` takes without a value.
_SWITCHES = ("enable-bootstrap-token-auth",)
# Accepted with a value that says what this server does anyway.
_FIXED = {
    "allow-privileged": ("true",),
    "audit-log-mode": ("blocking",),
    "enable-garbage-collector": ("true",),
    "insecure-port": ("0",),
    "service-account-lookup": ("true",),
    "service-node-port-range": ("30000-32767",),
    "storage-backend": ("etcd3",),
    "watch-cache": ("true",),
}
# Accepted with a line on stderr, because no test's outcome should depend on them.
_WITHOUT_EFFECT = {
    "advertise-address": "the address that it listens on is advertised",
    "etcd-servers": "objects are stored in memory",
    "profiling": "there is no Go profiler",
    "v": "use --log-requests in APISERVER_FLAGS",
    "vmodule": "use --log-requests in APISERVER_FLAGS",
}
_DEFAULT_PLUGINS = (
    "CertificateApproval",
    "CertificateSigning",
    "CertificateSubjectRestriction",
    "DefaultIngressClass",
    "DefaultStorageClass",
    "DefaultTolerationSeconds",
    "LimitRanger",
    "MutatingAdmissionWebhook",
    "NamespaceLifecycle",
    "PersistentVolumeClaimResize",
    "PodSecurity",
    "Priority",
    "ResourceQuota",
    "RuntimeClass",
    "ServiceAccount",
    "StorageObjectInUseProtection",
    "TaintNodesByCondition",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionWebhook",
    # These do nothing while their feature gates are off.
    "ClusterTrustBundleAttest",
    "MutatingAdmissionPolicy",
    "PodTopologyLabels",
)
_OPTIONAL_PLUGINS = ("NodeRestriction", "OwnerReferencesPermissionEnforcement")
_UNSUPPORTED_PLUGINS = (
    "AlwaysAdmit",
    "AlwaysDeny",
    "AlwaysPullImages",
    "DenyServiceExternalIPs",
    "EventRateLimit",
    "ExtendedResourceToleration",
    "ImagePolicyWebhook",
    "LimitPodHardAntiAffinityTopology",
    "NamespaceAutoProvision",
    "NamespaceExists",
    "PodNodeSelector",
    "PodTolerationRestriction",
)
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


@dataclass
class Translation:
    arguments: list[str]
    # One line for each flag that has no effect.
    notes: list[str] = field(default_factory=list)
    enabled_plugins: set[str] = field(default_factory=set)
    disabled_plugins: set[str] = field(default_factory=set)
    authorizers: set[str] = field(default_factory=set)


def translate(arguments: Sequence[str]) -> Translation:
    """Raises StartupError, which names the flag."""
    # kube-apiserver's default, which a later flag overrides.
    result = Translation(["--anonymous-auth=true"])
    flags = _parse(arguments)
    for name, value in flags:
        if name in _RENAMED or name in _SAME_NAME:
            result.arguments.append(f"--{_RENAMED.get(name, name)}={value}")
        elif name in _SWITCHES:
            result.arguments += [f"--{name}"] if _boolean(name, value) else []
        elif name in _WITHOUT_EFFECT:
            result.notes.append(f"--{name} has no effect: {_WITHOUT_EFFECT[name]}")
        elif name == "enable-admission-plugins":
            result.enabled_plugins.update(_items(value))
        elif name == "disable-admission-plugins":
            result.disabled_plugins.update(_items(value))
        elif name == "authorization-mode":
            result.authorizers.update(_items(value))
        elif name != "cert-dir":
            _check_unchanged(name, value)
    _check_plugins(result)
    result.disabled_plugins |= set(_OPTIONAL_PLUGINS) - result.enabled_plugins
    if result.authorizers - {"Node"} != {"RBAC"}:
        modes = ",".join(sorted(result.authorizers)) or "AlwaysAllow"
        raise StartupError(f"--authorization-mode={modes} is not supported, only RBAC or Node,RBAC")
    if "ServiceAccount" not in result.disabled_plugins:
        result.arguments.append("--service-account-admission")
    result.arguments += _serving_certificate(dict(flags))
    return result


def _parse(arguments: Sequence[str]) -> list[tuple[str, str]]:
    """Takes --NAME=VALUE, --NAME VALUE, and a bare --NAME for true."""
    flags: list[tuple[str, str]] = []
    awaits_value = False
    for argument in filter(None, arguments):
        if argument.startswith("-"):
            name, equals, value = argument.lstrip("-").partition("=")
            flags.append((name.replace("_", "-"), value if equals else "true"))
            awaits_value = not equals
        elif awaits_value:
            flags[-1] = (flags[-1][0], argument)
            awaits_value = False
        else:
            raise StartupError(f"{argument!r} is not a flag")
    return flags


def _serving_certificate(flags: dict[str, str]) -> list[str]:
    """envtest puts it into --cert-dir under the names that kube-apiserver looks for."""
    if "tls-cert-file" in flags or "cert-dir" not in flags:
        return []
    folder = Path(flags["cert-dir"])
    if not (folder / "apiserver.crt").exists():
        return [f"--cert-dir={folder}"]
    return [f"--tls-cert-file={folder / 'apiserver.crt'}", f"--tls-private-key-file={folder / 'apiserver.key'}"]


def _check_unchanged(name: str, value: str) -> None:
    if name == "feature-gates":
        _check_feature_gates(value)
    elif name == "runtime-config":
        _check_runtime_config(value)
    elif name not in _FIXED:
        raise StartupError(f"--{name} is not supported")
    elif value not in _FIXED[name]:
        raise StartupError(f"--{name}={value} is not supported, only {' or '.join(_FIXED[name])}")


def _check_feature_gates(value: str) -> None:
    defaults = json.loads(Path(__file__).with_name("feature_gates.json").read_bytes())
    defaults["AllAlpha"] = False
    for item in _items(value):
        gate, _, setting = item.removeprefix("kube:").partition("=")
        if gate not in defaults and gate != "AllBeta":
            raise StartupError(f"--feature-gates: unrecognized feature gate: {gate}")
        if _boolean("feature-gates", setting) != defaults.get(gate):
            raise StartupError(f"--feature-gates: {item} is not supported: each gate is as Kubernetes 1.34 has it")


def _check_runtime_config(value: str) -> None:
    served = {"api/ga", "api/v1"}
    for resource in builtin_resources():
        served |= {resource.api_version, f"{resource.api_version}/{resource.plural}"}
    for item in _items(value):
        api, _, setting = item.partition("=")
        is_wanted = _boolean("runtime-config", setting or "true")
        if api == "api/all" or is_wanted != (api in served):
            raise StartupError(
                f"--runtime-config: {item} is not supported: the APIs are those that Kubernetes 1.34 serves by default"
            )


def _check_plugins(result: Translation) -> None:
    for name in sorted(result.enabled_plugins | result.disabled_plugins):
        if name not in (*_DEFAULT_PLUGINS, *_OPTIONAL_PLUGINS, *_UNSUPPORTED_PLUGINS):
            raise StartupError(f"the admission plugin {name} is unknown")
        if name in result.enabled_plugins and name in result.disabled_plugins:
            raise StartupError(f"the admission plugin {name} is both enabled and disabled")
        if name in result.enabled_plugins and name in _UNSUPPORTED_PLUGINS:
            raise StartupError(f"--enable-admission-plugins: {name} is not supported")


def _items(value: str) -> list[str]:
    return [item.strip() for item in value.split(",") if item.strip()]


def _boolean(flag: str, text: str) -> bool:
    if text.strip().lower() not in _BOOLEANS:
        raise StartupError(f"--{flag}: {text!r} is neither true nor false")
    return _BOOLEANS[text.strip().lower()]
