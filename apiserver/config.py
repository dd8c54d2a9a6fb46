"""Everything that can be set on a server, whether by flags or by the fixture."""

import ipaddress
import re
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec

AUTHORIZATION_MODES = ("Node", "RBAC", "Webhook", "AlwaysAllow", "AlwaysDeny")


class StartupError(Exception):
    """The server cannot start. The message is one line, meant for the user."""


@dataclass(frozen=True, kw_only=True)
class EtcdConfig:
    endpoints: tuple[str, ...]
    prefix: str = "/registry"
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    user: str = ""
    password: str = field(default="", repr=False)


class NodeConfig(msgspec.Struct, frozen=True, kw_only=True):
    """How one simulated node differs from the usual one."""

    name: str = ""
    labels: dict[str, str] = {}
    taints: tuple[dict[str, str], ...] = ()
    capacity: dict[str, str] = {}


class ImageConfig(msgspec.Struct, frozen=True, kw_only=True):
    """One entry of an image map: what the images whose names match the glob stand for."""

    pattern: str
    is_simulated: bool = False
    entrypoint: tuple[str, ...] = ()
    cmd: tuple[str, ...] = ()
    env: dict[str, str] = {}
    # Empty for the server's own.
    working_dir: str = ""
    # None if it is not known.
    user: int | None = 0
    group: int = 0
    # By path in the container, a file or folder of this machine.
    files: dict[str, Path] = {}
    # An unpacked image, in place of this machine's files.
    root: Path | None = None


@dataclass(frozen=True, kw_only=True)
class RealNodesConfig:
    """How the kubelets of real nodes are reached. Without `ca_file`, their certificates are not checked."""

    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    address_types: tuple[str, ...] = ("InternalIP", "ExternalIP", "Hostname")


class OidcConfig(msgspec.Struct, frozen=True, kw_only=True):
    """What the --oidc-* flags say."""

    issuer_url: str
    client_id: str
    ca_file: Path | None
    username_claim: str
    username_prefix: str
    groups_claim: str
    groups_prefix: str
    required_claims: dict[str, str]
    signing_algorithms: tuple[str, ...]


class RequestHeaderConfig(msgspec.Struct, frozen=True, kw_only=True):
    """What the --requestheader-* flags say: which front proxies are believed, and where they name their users."""

    client_ca_file: Path
    allowed_names: tuple[str, ...]
    username_headers: tuple[str, ...]
    uid_headers: tuple[str, ...]
    group_headers: tuple[str, ...]
    extra_headers_prefix: tuple[str, ...]


class AuthorizationWebhookConfig(msgspec.Struct, frozen=True, kw_only=True):
    """What the --authorization-webhook-* flags say."""

    kubeconfig: Path
    version: Literal["v1", "v1beta1"]
    # How long its answers are remembered.
    authorized_seconds: float
    unauthorized_seconds: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Config:
    """One server's settings."""

    host: str = "127.0.0.1"
    port: int = 0
    plain_http: bool = False
    tls_names: tuple[str, ...] = ()
    cert_dir: Path | None = None
    kubeconfig: Path | None = None

    kubernetes_version: str = "1.34"
    feature_gates: dict[str, bool] = field(default_factory=dict)
    # By the keys of kube-apiserver's --runtime-config, such as "resource.k8s.io/v1beta2".
    runtime_config: dict[str, bool] = field(default_factory=dict)

    tls_cert_file: Path | None = None
    tls_private_key_file: Path | None = None
    client_ca_file: Path | None = None
    token_auth_file: Path | None = None
    bootstrap_token_auth: bool = False
    authentication_config: Path | None = None
    # For callers without credentials: True lets RBAC decide, False rejects them, None allows only health and /version.
    anonymous_auth: bool | None = None
    service_account_signing_key_file: Path | None = None
    service_account_key_files: tuple[Path, ...] = ()
    # The first is named in new tokens.
    service_account_issuers: tuple[str, ...] = ("https://kubernetes.default.svc",)
    # By default, the issuers.
    api_audiences: tuple[str, ...] = ()
    oidc: OidcConfig | None = None
    request_header: RequestHeaderConfig | None = None
    proxy_client_cert_file: Path | None = None
    proxy_client_key_file: Path | None = None

    authorization_modes: tuple[str, ...] = ("Node", "RBAC")
    authorization_webhook: AuthorizationWebhookConfig | None = None
    # Replaces the modes and the webhook above.
    authorization_config: Path | None = None

    etcd: EtcdConfig | None = None
    data_dir: Path | None = None
    read_only: bool = False
    unready: Literal["fallback", "reject"] = "fallback"

    service_cluster_ip_range: str = "10.0.0.0/16"
    service_account_admission: bool = False
    # By kube-apiserver's names, beside its default ones. Only envtest's flags set these.
    enabled_admission_plugins: frozenset[str] = frozenset()
    disabled_admission_plugins: frozenset[str] = frozenset()
    # Where webhooks that name a Service are reached, by "NAMESPACE/NAME".
    services: dict[str, str] = field(default_factory=dict)

    enable_priority_and_fairness: bool = True
    # With priority and fairness, their sum is the seats that the levels share.
    max_requests_inflight: int = 400
    max_mutating_requests_inflight: int = 200

    audit_policy_file: Path | None = None
    # "-" is standard output.
    audit_log_path: str = ""
    audit_log_format: Literal["json", "legacy"] = "json"
    # In megabytes, files and days.
    audit_log_maxsize: int = 0
    audit_log_maxbackup: int = 0
    audit_log_maxage: int = 0

    load: tuple[Path, ...] = ()
    controllers: tuple[str, ...] = ("none",)
    nodes: int = 0
    # One for each node, or none.
    node_configs: tuple[NodeConfig, ...] = ()
    runtime: Literal["simulated", "process"] = "simulated"
    # None without an image map. Every image then counts as pulled, and nothing is known of it.
    images: tuple[ImageConfig, ...] | None = None
    script_files: tuple[Path, ...] = ()
    # What a pod's processes must not see, beside the server's own files.
    private_paths: tuple[Path, ...] = ()
    real_nodes: RealNodesConfig | None = None
    # A default StorageClass, and a client certificate in the kubeconfig. See `as_full_cluster`.
    full_cluster: bool = False
    # In seconds. See `client.latency`.
    latency: float = 0
    # Also turns the journal on.
    allow_faults: bool = False
    log_requests: bool = False
    # Lines that envtest's stand-in could print nowhere. They go out once, as Warning headers.
    unseen_warnings: list[str] = field(default_factory=list)
    # Whether each answer with a 5xx status is logged.
    log_server_errors: bool = True

    @property
    def audit_log_file(self) -> Path | None:
        """None if the events go to standard output, or nowhere."""
        return None if self.audit_log_path in ("", "-") else Path(self.audit_log_path).expanduser().absolute()

    def asks_for(self, controller: str) -> bool:
        """Whether a controller was chosen by its name or by `all`, and has not just come with the nodes."""
        return "all" in self.controllers or controller in self.controllers


def as_full_cluster(config: Config) -> Config:
    """What a user of kind expects. Nodes and controllers that were chosen stay as they are."""
    if config.plain_http:
        raise StartupError("--full-cluster signs in with a client certificate, so it cannot go with --plain-http")
    return replace(
        config,
        full_cluster=True,
        nodes=config.nodes or 3,
        controllers=tuple("all" if name == "default" else name for name in config.controllers),
        service_account_admission=True,
        bootstrap_token_auth=True,
    )


def check_config(config: Config) -> None:
    """Raises StartupError for settings that would leave this machine open to others, or cannot work on it."""
    if config.plain_http and not _is_loopback(config.host):
        raise StartupError(f"--plain-http has no sign-in, so it listens on loopback only, not on {config.host}")
    if type(config.latency) not in (int, float) or not 0 <= config.latency < 10**9:
        raise StartupError(f"the latency must be a number of seconds, 0 or more, not {config.latency!r}")
    for service, url in config.services.items():
        if problem := service_mapping_problem(service, url):
            raise StartupError(problem)
    _check_runtime(config)


def service_mapping_problem(service: str, url: str) -> str:
    """A malformed mapping would have no effect, which a webhook with `failurePolicy: Ignore` would hide."""
    if re.fullmatch("[a-z0-9-]+/[a-z0-9-]+", service) and re.fullmatch(r"https?://[^/\s]+\S*", url):
        return ""
    return f"{f'{service}={url}'!r} is not of the form NAMESPACE/NAME=https://HOST:PORT"


def _check_runtime(config: Config) -> None:
    if config.runtime not in ("simulated", "process"):
        raise StartupError(f"the runtime must be simulated or process, not {config.runtime!r}")
    if config.images is not None and not config.nodes:
        raise StartupError("an image map needs nodes to run its programs on")
    if config.images is not None and config.runtime != "process":
        raise StartupError("an image map needs the process runtime, so it cannot go with the simulated one")
    if (config.runtime == "process" or config.script_files) and not config.nodes:
        raise StartupError("--runtime process and --scripts need --nodes")
    if config.runtime != "process":
        return
    if sys.platform == "win32":
        raise StartupError("the process runtime does not work on Windows: run under WSL 2, or leave pods simulated")
    if config.plain_http or not _is_loopback(config.host):
        raise StartupError(
            "--runtime process lets whoever can create a pod run a program, "
            "so it cannot go with --plain-http or a host other than loopback"
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
