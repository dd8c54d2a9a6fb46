"""The roles that every cluster has, for its users and for the components of its control plane."""

from apiserver.auth.role_rules import (
    ALL,
    BIND_CLAIMS,
    READ,
    READ_TAINT_RULES,
    RECORD_EVENTS,
    WRITE,
    Rules,
    before,
    rule,
    since,
    urls,
    with_gate,
)

# Until 1.35, Events were in one rule with each of these lists.
_EDITED = (
    "persistentvolumeclaims replicationcontrollers replicationcontrollers/scale secrets serviceaccounts services "
    "services/proxy"
)
_VIEWED = (
    "limitranges namespaces/status pods/log pods/status replicationcontrollers/status resourcequotas "
    "resourcequotas/status"
)
_READ_TRUST_BUNDLES = with_gate("ClusterTrustBundle", rule(READ, "certificates.k8s.io", "clustertrustbundles"))
CLUSTER_ROLES: dict[str, Rules] = {
    "cluster-admin": [rule("*", "*", "*"), urls("*", "*")],
    "system:aggregate-to-admin": [
        rule("create", "authorization.k8s.io", "localsubjectaccessreviews"),
        rule(ALL, "rbac.authorization.k8s.io", "rolebindings roles"),
    ],
    "system:aggregate-to-edit": [
        rule(READ, "core", "pods/attach pods/exec pods/portforward pods/proxy secrets services/proxy"),
        rule("impersonate", "core", "serviceaccounts"),
        rule(WRITE, "core", "pods pods/attach pods/exec pods/portforward pods/proxy"),
        rule("create", "core", "pods/eviction"),
        before(35, rule(WRITE, "core", f"configmaps events {_EDITED}")),
        since(35, rule(WRITE, "core", f"configmaps {_EDITED}")),
        rule("create", "core", "serviceaccounts/token"),
        since(35, rule(WRITE, "core events.k8s.io", "events")),
        rule(
            WRITE,
            "apps",
            "daemonsets deployments deployments/rollback deployments/scale replicasets replicasets/scale "
            "statefulsets statefulsets/scale",
        ),
        rule(WRITE, "autoscaling", "horizontalpodautoscalers"),
        rule(WRITE, "batch", "cronjobs jobs"),
        rule(
            WRITE,
            "extensions",
            "daemonsets deployments deployments/rollback deployments/scale ingresses networkpolicies replicasets "
            "replicasets/scale replicationcontrollers/scale",
        ),
        rule(WRITE, "policy", "poddisruptionbudgets"),
        rule(WRITE, "networking.k8s.io", "ingresses networkpolicies"),
        rule(ALL, "coordination.k8s.io", "leases"),
        since(
            33,
            with_gate(
                "DynamicResourceAllocation", rule(WRITE, "resource.k8s.io", "resourceclaims resourceclaimtemplates")
            ),
        ),
    ],
    "system:aggregate-to-view": [
        rule(
            READ,
            "core",
            "configmaps endpoints persistentvolumeclaims persistentvolumeclaims/status pods "
            "replicationcontrollers replicationcontrollers/scale serviceaccounts services services/status",
        ),
        before(35, rule(READ, "core", f"bindings events {_VIEWED}")),
        since(35, rule(READ, "core", f"bindings {_VIEWED}")),
        rule(READ, "core", "namespaces"),
        since(35, rule(READ, "core events.k8s.io", "events")),
        rule(READ, "discovery.k8s.io", "endpointslices"),
        rule(
            READ,
            "apps",
            "controllerrevisions daemonsets daemonsets/status deployments deployments/scale deployments/status "
            "replicasets replicasets/scale replicasets/status statefulsets statefulsets/scale statefulsets/status",
        ),
        rule(READ, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"),
        rule(READ, "batch", "cronjobs cronjobs/status jobs jobs/status"),
        rule(
            READ,
            "extensions",
            "daemonsets daemonsets/status deployments deployments/scale deployments/status ingresses "
            "ingresses/status networkpolicies replicasets replicasets/scale replicasets/status "
            "replicationcontrollers/scale",
        ),
        rule(READ, "policy", "poddisruptionbudgets poddisruptionbudgets/status"),
        rule(READ, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
        since(
            33,
            with_gate(
                "DynamicResourceAllocation",
                rule(READ, "resource.k8s.io", "resourceclaims resourceclaims/status resourceclaimtemplates"),
            ),
        ),
    ],
    "system:auth-delegator": [
        rule("create", "authentication.k8s.io", "tokenreviews"),
        rule("create", "authorization.k8s.io", "subjectaccessreviews"),
    ],
    "system:basic-user": [
        rule("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"),
        rule("create", "authentication.k8s.io", "selfsubjectreviews"),
    ],
    "system:certificates.k8s.io:certificatesigningrequests:nodeclient": [
        rule("create", "certificates.k8s.io", "certificatesigningrequests/nodeclient")
    ],
    "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient": [
        rule("create", "certificates.k8s.io", "certificatesigningrequests/selfnodeclient")
    ],
    "system:certificates.k8s.io:kube-apiserver-client-approver": [
        rule("approve", "certificates.k8s.io", "signers", names="kubernetes.io/kube-apiserver-client")
    ],
    "system:certificates.k8s.io:kube-apiserver-client-kubelet-approver": [
        rule("approve", "certificates.k8s.io", "signers", names="kubernetes.io/kube-apiserver-client-kubelet")
    ],
    "system:certificates.k8s.io:kubelet-serving-approver": [
        rule("approve", "certificates.k8s.io", "signers", names="kubernetes.io/kubelet-serving")
    ],
    "system:certificates.k8s.io:legacy-unknown-approver": [
        rule("approve", "certificates.k8s.io", "signers", names="kubernetes.io/legacy-unknown")
    ],
    "system:cluster-trust-bundle-discovery": [_READ_TRUST_BUNDLES],
    "system:discovery": [
        urls("/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/")
    ],
    "system:heapster": [rule(READ, "core", "events namespaces nodes pods"), rule(READ, "extensions", "deployments")],
    "system:kube-aggregator": [rule(READ, "core", "endpoints services")],
    "system:kube-controller-manager": [
        RECORD_EVENTS,
        rule("create", "coordination.k8s.io", "leases"),
        rule("get update", "coordination.k8s.io", "leases", names="kube-controller-manager"),
        rule("create", "core", "secrets serviceaccounts"),
        rule("delete", "core", "secrets"),
        rule("get", "core", "configmaps namespaces secrets serviceaccounts"),
        rule("update", "core", "secrets serviceaccounts"),
        rule("create", "authentication.k8s.io", "tokenreviews"),
        rule("create", "authorization.k8s.io", "subjectaccessreviews"),
        rule("list watch", "*", "*"),
        rule("create", "core", "serviceaccounts/token"),
    ],
    "system:kube-dns": [rule("list watch", "core", "endpoints services")],
    "system:kube-scheduler": [
        RECORD_EVENTS,
        rule("create", "coordination.k8s.io", "leases"),
        rule("get list update watch", "coordination.k8s.io", "leases", names="kube-scheduler"),
        rule(ALL, "coordination.k8s.io", "leasecandidates"),
        rule(READ, "core", "nodes"),
        rule("delete get list watch", "core", "pods"),
        rule("create", "core", "bindings pods/binding"),
        rule("patch update", "core", "pods/status"),
        rule(READ, "core", "replicationcontrollers services"),
        rule(READ, "apps extensions", "replicasets"),
        rule(READ, "apps", "statefulsets"),
        rule(READ, "policy", "poddisruptionbudgets"),
        rule(READ, "core", "persistentvolumeclaims persistentvolumes"),
        rule("create", "authentication.k8s.io", "tokenreviews"),
        rule("create", "authorization.k8s.io", "subjectaccessreviews"),
        rule(READ, "storage.k8s.io", "csinodes"),
        rule(READ, "storage.k8s.io", "volumeattachments"),
        rule(READ, "core", "namespaces"),
        rule(READ, "storage.k8s.io", "csidrivers"),
        rule(READ, "storage.k8s.io", "csistoragecapacities"),
        with_gate(
            "DynamicResourceAllocation",
            rule(READ, "resource.k8s.io", "deviceclasses"),
            rule("get list patch update watch", "resource.k8s.io", "resourceclaims"),
            rule("get list patch update watch", "resource.k8s.io", "resourceclaims/status"),
            rule("update", "core", "pods/finalizers"),
            rule(READ, "resource.k8s.io", "resourceslices"),
        ),
        before(34, with_gate("DynamicResourceAllocation", rule("get list patch watch", "core", "pods/finalizers"))),
        since(
            33, before(34, with_gate("DynamicResourceAllocation", rule(READ, "resource.k8s.io", "devicetaintrules")))
        ),
        with_gate("DRAExtendedResource", rule("create delete", "resource.k8s.io", "resourceclaims")),
        READ_TAINT_RULES,
        BIND_CLAIMS,
    ],
    "system:kubelet-api-admin": [
        rule(READ, "core", "nodes"),
        rule("proxy", "core", "nodes"),
        rule("*", "core", "nodes/log nodes/metrics nodes/proxy nodes/stats"),
        with_gate("KubeletFineGrainedAuthz", rule("*", "core", "nodes/configz nodes/healthz nodes/pods")),
    ],
    "system:monitoring": [
        before(36, urls("/healthz /healthz/* /livez /livez/* /metrics /metrics/slis /readyz /readyz/*")),
        since(36, urls("/flagz /healthz /healthz/* /livez /livez/* /metrics /metrics/slis /readyz /readyz/* /statusz")),
        since(34, rule("get", "core", "nodes/metrics")),
    ],
    "system:node": [
        rule("create", "authentication.k8s.io", "tokenreviews"),
        rule("create", "authorization.k8s.io", "localsubjectaccessreviews subjectaccessreviews"),
        rule(READ, "core", "services"),
        rule("create get list watch", "core", "nodes"),
        rule("patch update", "core", "nodes/status"),
        rule("patch update", "core", "nodes"),
        before(35, rule("create patch update", "core", "events")),
        since(35, RECORD_EVENTS),
        rule(READ, "core", "pods"),
        rule("create delete", "core", "pods"),
        rule("patch update", "core", "pods/status"),
        rule("create", "core", "pods/eviction"),
        rule(READ, "core", "configmaps secrets"),
        rule("get", "core", "persistentvolumeclaims persistentvolumes"),
        rule("get", "core", "endpoints"),
        rule("create get list watch", "certificates.k8s.io", "certificatesigningrequests"),
        rule("create delete get patch update", "coordination.k8s.io", "leases"),
        rule("get", "storage.k8s.io", "volumeattachments"),
        rule("create", "core", "serviceaccounts/token"),
        rule("get patch update", "core", "persistentvolumeclaims/status"),
        rule(READ, "storage.k8s.io", "csidrivers"),
        rule("create delete get patch update", "storage.k8s.io", "csinodes"),
        rule(READ, "node.k8s.io", "runtimeclasses"),
        with_gate(
            "DynamicResourceAllocation",
            rule("get", "resource.k8s.io", "resourceclaims"),
            rule("deletecollection", "resource.k8s.io", "resourceslices"),
        ),
        _READ_TRUST_BUNDLES,
        with_gate("KubeletServiceAccountTokenForCredentialProviders", rule("get", "core", "serviceaccounts")),
        with_gate(
            "PodCertificateRequest", rule("create get list watch", "certificates.k8s.io", "podcertificaterequests")
        ),
    ],
    "system:node-bootstrapper": [rule("create get list watch", "certificates.k8s.io", "certificatesigningrequests")],
    "system:node-problem-detector": [
        rule("get", "core", "nodes"),
        rule("patch", "core", "nodes/status"),
        RECORD_EVENTS,
    ],
    "system:node-proxier": [
        rule("list watch", "core", "endpoints services"),
        rule(READ, "core", "nodes"),
        RECORD_EVENTS,
        with_gate("MultiCIDRServiceAllocator", rule("list watch", "networking.k8s.io", "servicecidrs")),
        rule("list watch", "discovery.k8s.io", "endpointslices"),
    ],
    "system:persistent-volume-provisioner": [
        rule("create delete get list watch", "core", "persistentvolumes"),
        rule("get list update watch", "core", "persistentvolumeclaims"),
        rule(READ, "storage.k8s.io", "storageclasses"),
        rule("watch", "core", "events"),
        RECORD_EVENTS,
    ],
    "system:public-info-viewer": [urls("/healthz /livez /readyz /version /version/")],
    "system:service-account-issuer-discovery": [
        urls("/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/")
    ],
    "system:volume-scheduler": [
        rule("get list patch update watch", "core", "persistentvolumes"),
        rule(READ, "storage.k8s.io", "storageclasses"),
        rule("get list patch update watch", "core", "persistentvolumeclaims"),
    ],
}
# By namespace and name.
ROLES: dict[tuple[str, str], Rules] = {
    ("kube-public", "system:controller:bootstrap-signer"): [
        rule(READ, "core", "configmaps"),
        rule("update", "core", "configmaps", names="cluster-info"),
        RECORD_EVENTS,
    ],
    ("kube-system", "extension-apiserver-authentication-reader"): [
        rule(READ, "core", "configmaps", names="extension-apiserver-authentication")
    ],
    ("kube-system", "system::leader-locking-kube-controller-manager"): [
        before(
            35,
            rule("watch", "core", "configmaps"),
            rule("get update", "core", "configmaps", names="kube-controller-manager"),
        ),
        rule("create get list update watch", "coordination.k8s.io", "leases"),
        rule("create get list update watch", "coordination.k8s.io", "leasecandidates"),
    ],
    ("kube-system", "system::leader-locking-kube-scheduler"): [
        before(
            35, rule("watch", "core", "configmaps"), rule("get update", "core", "configmaps", names="kube-scheduler")
        ),
        rule("create get list update watch", "coordination.k8s.io", "leases"),
        rule("create get list update watch", "coordination.k8s.io", "leasecandidates"),
    ],
    ("kube-system", "system:controller:bootstrap-signer"): [rule(READ, "core", "secrets")],
    ("kube-system", "system:controller:cloud-provider"): [rule("create get list watch", "core", "configmaps")],
    ("kube-system", "system:controller:token-cleaner"): [
        rule("delete get list watch", "core", "secrets"),
        RECORD_EVENTS,
    ],
}
