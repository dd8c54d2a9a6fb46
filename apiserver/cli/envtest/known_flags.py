"""Each flag of kube-apiserver 1.32 to 1.37, by what the envtest folder's `kube-apiserver` does with it.

A flag is without effect only if no test's outcome should depend on it. Otherwise it works, or it is refused.
"""

# kube-apiserver's name, and that of `apiserver serve`.
RENAMED = {"bind-address": "host", "secure-port": "port", "logging-format": "log-format"}
SAME_NAME = """
    api-audiences audit-log-format audit-log-maxage audit-log-maxbackup audit-log-maxsize audit-log-path
    audit-policy-file authentication-config authorization-config
    authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl
    authorization-webhook-config-file authorization-webhook-version client-ca-file feature-gates
    max-mutating-requests-inflight max-requests-inflight oidc-ca-file oidc-client-id oidc-groups-claim
    oidc-groups-prefix oidc-issuer-url oidc-required-claim oidc-signing-algs oidc-username-claim oidc-username-prefix
    proxy-client-cert-file proxy-client-key-file requestheader-allowed-names requestheader-client-ca-file
    requestheader-extra-headers-prefix requestheader-group-headers requestheader-uid-headers
    requestheader-username-headers runtime-config service-account-issuer service-account-key-file
    service-account-signing-key-file service-cluster-ip-range tls-cert-file tls-private-key-file token-auth-file
""".split()  # noqa: SIM905
# These have the same name too. Go takes more spellings of true and false.
BOOLEANS = ("anonymous-auth", "enable-priority-and-fairness")
# Those that `apiserver serve` takes without a value.
SWITCHES = ("enable-bootstrap-token-auth",)

# Accepted with a value that says what this server does anyway. Any other would change what a test proves.
FIXED = {
    "aggregator-reject-forwarding-redirect": "true",
    "allow-privileged": "true",
    "audit-log-compress": "false",
    "audit-log-truncate-enabled": "false",
    "audit-log-version": "audit.k8s.io/v1",
    "default-not-ready-toleration-seconds": "300",
    "default-unreachable-toleration-seconds": "300",
    "enable-garbage-collector": "true",
    "enable-logs-handler": "false",
    "insecure-port": "0",
    "kubernetes-service-node-port": "0",
    "service-account-extend-token-expiration": "true",
    "service-account-lookup": "true",
    "service-account-max-token-expiration": "0",
    "service-node-port-range": "30000-32767",
}
# Refused unless the value is empty, which is their default.
UNSUPPORTED = """
    admission-control admission-control-config-file audit-webhook-config-file authentication-token-webhook-config-file
    authorization-policy-file cors-allowed-origins egress-selector-config-file encryption-provider-config
    service-account-jwks-uri service-account-signing-endpoint strict-transport-security-directives tls-sni-cert-key
""".split()  # noqa: SIM905

# The reason, and the flags that it holds for. A name that ends in a dash stands for all that start so.
WITHOUT_EFFECT = {
    "objects are stored in memory": """
        delete-collection-workers default-watch-cache-size encryption-provider-config-automatic-reload etcd-
        lease-reuse-duration-seconds storage-backend storage-initialization-timeout storage-media-type watch-cache
        watch-cache-sizes
    """,
    "the address that it listens on is advertised": "advertise-address endpoint-reconciler-type external-hostname",
    "it is the only server": "apiserver-count coordinated-leadership- peer-",
    "this server has its own limits and timeouts": """
        event-ttl livez-grace-period max-connection-bytes-per-sec min-request-timeout request-timeout shutdown-
    """,
    "it speaks HTTP/1.1 over TLS 1.2 or 1.3, with OpenSSL's choices": """
        disable-http2-serving goaway-chance http2-max-streams-per-connection insecure-bind-address
        permit-address-sharing permit-port-sharing tls-cipher-suites tls-curve-preferences tls-min-version
    """,
    "a Service is always reached at its endpoints": "enable-aggregator-routing",
    "real kubelets take --real-nodes in APISERVER_FLAGS": "kubelet-",
    "each audit event is written at once, and only to the log": """
        audit-log-batch- audit-log-mode audit-log-truncate-max- audit-webhook-
    """,
    "there is no token webhook": "authentication-token-webhook-",
    "APIs are those of the version and of --runtime-config": """
        emulation-forward-compatible min-compatibility-version runtime-config-emulation-forward-compatible
    """,
    "there is no Go profiler or tracing": "contention-profiling debug-socket-path profiling tracing-config-file",
    "this server has its own metrics": """
        allow-metric-labels allow-metric-labels-manifest disabled-metrics show-hidden-metrics-for-version
    """,
    "for a line per request, put --log-requests in APISERVER_FLAGS": "log- v vmodule",
}

DEFAULT_PLUGINS = """
    CertificateApproval CertificateSigning CertificateSubjectRestriction ClusterTrustBundleAttest DefaultIngressClass
    DefaultStorageClass DefaultTolerationSeconds LimitRanger MutatingAdmissionPolicy MutatingAdmissionWebhook
    NamespaceLifecycle NodeDeclaredFeatureValidator PersistentVolumeClaimResize PodGroupProtection
    PodGroupWorkloadExists PodResizeValidator PodSecurity PodTopologyLabels Priority ResourceQuota RuntimeClass
    ServiceAccount StorageObjectInUseProtection TaintNodesByCondition ValidatingAdmissionPolicy
    ValidatingAdmissionWebhook
""".split()  # noqa: SIM905
# AlwaysAdmit does nothing, here as there.
OPTIONAL_PLUGINS = ("AlwaysAdmit", "NodeRestriction", "OwnerReferencesPermissionEnforcement")
UNSUPPORTED_PLUGINS = """
    AlwaysDeny AlwaysPullImages DenyServiceExternalIPs EventRateLimit ExtendedResourceToleration ImagePolicyWebhook
    LimitPodHardAntiAffinityTopology NamespaceAutoProvision NamespaceExists PodNodeSelector PodTolerationRestriction
""".split()  # noqa: SIM905


def why_without_effect(flag: str) -> str | None:
    for reason, names in WITHOUT_EFFECT.items():
        if any(flag.startswith(name) if name.endswith("-") else flag == name for name in names.split()):
            return reason
    return None
