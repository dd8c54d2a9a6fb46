"""What each of kube-controller-manager's controllers may do, when it runs with --use-service-account-credentials."""

from apiserver.auth.role_rules import (
    BIND_CLAIMS,
    READ,
    READ_TAINT_RULES,
    RECORD_EVENTS,
    Rules,
    before,
    rule,
    since,
    with_gate,
)

# By the name of the controller's service account in kube-system. A role that is left without rules does not exist.
CONTROLLER_ROLES: dict[str, Rules] = {
    "attachdetach-controller": [
        rule("list watch", "core", "persistentvolumeclaims persistentvolumes"),
        rule(READ, "core", "nodes"),
        rule("patch update", "core", "nodes/status"),
        rule("list watch", "core", "pods"),
        RECORD_EVENTS,
        rule("create delete get list watch", "storage.k8s.io", "volumeattachments"),
        rule(READ, "storage.k8s.io", "csidrivers"),
        rule(READ, "storage.k8s.io", "csinodes"),
    ],
    "certificate-controller": [
        rule("delete get list watch", "certificates.k8s.io", "certificatesigningrequests"),
        rule("update", "certificates.k8s.io", "certificatesigningrequests/approval certificatesigningrequests/status"),
        rule("approve", "certificates.k8s.io", "signers", names="kubernetes.io/kube-apiserver-client-kubelet"),
        rule(
            "sign",
            "certificates.k8s.io",
            "signers",
            names="kubernetes.io/kube-apiserver-client kubernetes.io/kube-apiserver-client-kubelet "
            "kubernetes.io/kubelet-serving kubernetes.io/legacy-unknown",
        ),
        rule("create", "authorization.k8s.io", "subjectaccessreviews"),
        RECORD_EVENTS,
    ],
    "clusterrole-aggregation-controller": [
        rule("escalate get list patch update watch", "rbac.authorization.k8s.io", "clusterroles")
    ],
    "cronjob-controller": [
        rule("get list update watch", "batch", "cronjobs"),
        rule("create delete get list patch update watch", "batch", "jobs"),
        rule("update", "batch", "cronjobs/status"),
        rule("update", "batch", "cronjobs/finalizers"),
        rule("delete list watch", "core", "pods"),
        RECORD_EVENTS,
    ],
    "daemon-set-controller": [
        rule(READ, "apps extensions", "daemonsets"),
        rule("update", "apps extensions", "daemonsets/status"),
        rule("update", "apps extensions", "daemonsets/finalizers"),
        rule("list watch", "core", "nodes"),
        rule("create delete list patch watch", "core", "pods"),
        rule("create", "core", "pods/binding"),
        rule("create delete get list patch update watch", "apps", "controllerrevisions"),
        RECORD_EVENTS,
    ],
    "deployment-controller": [
        rule("get list update watch", "apps extensions", "deployments"),
        rule("update", "apps extensions", "deployments/status"),
        rule("update", "apps extensions", "deployments/finalizers"),
        rule("create delete get list patch update watch", "apps extensions", "replicasets"),
        rule("get list update watch", "core", "pods"),
        RECORD_EVENTS,
    ],
    "device-taint-eviction-controller": [
        with_gate(
            "DRADeviceTaints",
            rule("delete get list watch", "core", "pods"),
            rule("patch update", "core", "pods/status"),
            *(rule(READ, "resource.k8s.io", each) for each in ("resourceclaims", "resourceslices", "deviceclasses")),
            RECORD_EVENTS,
        ),
        with_gate("DRADeviceTaintRules", rule("patch update", "resource.k8s.io", "devicetaintrules/status")),
        READ_TAINT_RULES,
    ],
    "disruption-controller": [
        rule(READ, "apps extensions", "deployments"),
        rule(READ, "apps extensions", "replicasets"),
        rule(READ, "core", "replicationcontrollers"),
        rule(READ, "policy", "poddisruptionbudgets"),
        rule(READ, "apps", "statefulsets"),
        rule("update", "policy", "poddisruptionbudgets/status"),
        rule("patch update", "core", "pods/status"),
        rule("get", "*", "*/scale"),
        RECORD_EVENTS,
    ],
    "endpoint-controller": [
        rule(READ, "core", "pods services"),
        rule("create delete get list update watch", "core", "endpoints"),
        rule("create", "core", "endpoints/restricted"),
        RECORD_EVENTS,
    ],
    "endpointslice-controller": [
        rule(READ, "core", "nodes pods services"),
        rule("update", "core", "services/finalizers"),
        rule("create delete get list update watch", "discovery.k8s.io", "endpointslices"),
        RECORD_EVENTS,
    ],
    "endpointslicemirroring-controller": [
        rule(READ, "core", "endpoints services"),
        rule("update", "core", "services/finalizers"),
        rule("update", "core", "endpoints/finalizers"),
        rule("create delete get list update watch", "discovery.k8s.io", "endpointslices"),
        RECORD_EVENTS,
    ],
    "ephemeral-volume-controller": [
        rule(READ, "core", "pods"),
        rule("update", "core", "pods/finalizers"),
        rule("create get list watch", "core", "persistentvolumeclaims"),
        RECORD_EVENTS,
    ],
    "expand-controller": [
        rule("get list patch update watch", "core", "persistentvolumes"),
        rule("patch update", "core", "persistentvolumeclaims/status"),
        rule(READ, "core", "persistentvolumeclaims"),
        RECORD_EVENTS,
        before(36, rule("get", "core", "services")),
    ],
    "generic-garbage-collector": [rule("delete get list patch update watch", "*", "*"), RECORD_EVENTS],
    "horizontal-pod-autoscaler": [
        rule(READ, "autoscaling", "horizontalpodautoscalers"),
        rule("update", "autoscaling", "horizontalpodautoscalers/status"),
        rule("get update", "*", "*/scale"),
        rule("list watch", "core", "pods"),
        rule("list watch", "metrics.k8s.io", "pods"),
        rule(READ, "custom.metrics.k8s.io", "*"),
        rule(READ, "external.metrics.k8s.io", "*"),
        RECORD_EVENTS,
    ],
    "job-controller": [
        rule("get list patch update watch", "batch", "jobs"),
        rule("update", "batch", "jobs/status"),
        rule("update", "batch", "jobs/finalizers"),
        rule("create delete list patch watch", "core", "pods"),
        RECORD_EVENTS,
    ],
    "kube-apiserver-serving-clustertrustbundle-publisher": [
        with_gate(
            "ClusterTrustBundle",
            rule("attest", "certificates.k8s.io", "signers", names="kubernetes.io/kube-apiserver-serving"),
            rule("create delete list update watch", "certificates.k8s.io", "clustertrustbundles"),
            RECORD_EVENTS,
        )
    ],
    "legacy-service-account-token-cleaner": [
        rule("get", "core", "configmaps", names="kube-apiserver-legacy-service-account-token-tracking"),
        rule("delete patch", "core", "secrets"),
    ],
    "namespace-controller": [
        rule("delete get list watch", "core", "namespaces"),
        rule("update", "core", "namespaces/finalize namespaces/status"),
        rule("delete deletecollection get list watch", "*", "*"),
    ],
    "node-controller": [
        rule("delete get list patch update watch", "core", "nodes"),
        rule("patch update", "core", "nodes/status"),
        rule("patch update", "core", "pods/status"),
        rule("delete get list watch", "core", "pods"),
        since(37, rule(READ, "coordination.k8s.io", "leases")),
        RECORD_EVENTS,
    ],
    "persistent-volume-binder": [
        rule("create delete get list update watch", "core", "persistentvolumes"),
        rule("update", "core", "persistentvolumes/status"),
        rule("get list update watch", "core", "persistentvolumeclaims"),
        rule("update", "core", "persistentvolumeclaims/status"),
        rule("create delete get list watch", "core", "pods"),
        rule(READ, "storage.k8s.io", "storageclasses"),
        rule("list watch", "core", "nodes"),
        RECORD_EVENTS,
        rule("watch", "core", "events"),
        before(36, rule("get", "core", "services")),
    ],
    "pod-garbage-collector": [
        rule("delete list watch", "core", "pods"),
        rule(READ, "core", "nodes"),
        rule("patch", "core", "pods/status"),
    ],
    "podcertificaterequestcleaner": [
        with_gate(
            "PodCertificateRequest", rule("delete get list watch", "certificates.k8s.io", "podcertificaterequests")
        )
    ],
    "pv-protection-controller": [rule("get list update watch", "core", "persistentvolumes"), RECORD_EVENTS],
    "pvc-protection-controller": [
        rule("get list update watch", "core", "persistentvolumeclaims"),
        since(36, rule("update", "core", "persistentvolumeclaims/status")),
        rule(READ, "core", "pods"),
        RECORD_EVENTS,
    ],
    "replicaset-controller": [
        rule("get list update watch", "apps extensions", "replicasets"),
        rule("update", "apps extensions", "replicasets/status"),
        rule("update", "apps extensions", "replicasets/finalizers"),
        rule("create delete list patch watch", "core", "pods"),
        RECORD_EVENTS,
    ],
    "replication-controller": [
        rule("get list update watch", "core", "replicationcontrollers"),
        rule("update", "core", "replicationcontrollers/status"),
        rule("update", "core", "replicationcontrollers/finalizers"),
        rule("create delete list patch watch", "core", "pods"),
        RECORD_EVENTS,
    ],
    "resource-claim-controller": [
        with_gate(
            "DynamicResourceAllocation",
            rule(READ, "core", "pods"),
            rule("update", "core", "pods/finalizers"),
            rule("create delete get list watch", "resource.k8s.io", "resourceclaims"),
            rule("patch update", "resource.k8s.io", "resourceclaims resourceclaims/status"),
            rule("patch update", "core", "pods/status"),
            RECORD_EVENTS,
        ),
        BIND_CLAIMS,
    ],
    "resourcequota-controller": [
        rule("list watch", "*", "*"),
        rule("update", "core", "resourcequotas/status"),
        RECORD_EVENTS,
    ],
    "root-ca-cert-publisher": [rule("create update", "core", "configmaps"), RECORD_EVENTS],
    "route-controller": [rule("list watch", "core", "nodes"), rule("patch", "core", "nodes/status"), RECORD_EVENTS],
    "selinux-warning-controller": [
        with_gate(
            "SELinuxChangePolicy",
            RECORD_EVENTS,
            rule(READ, "core", "persistentvolumes"),
            rule(READ, "core", "persistentvolumeclaims"),
            rule(READ, "core", "pods"),
            rule(READ, "storage.k8s.io", "csidrivers"),
        )
    ],
    "service-account-controller": [rule("create", "core", "serviceaccounts"), RECORD_EVENTS],
    "service-cidrs-controller": [
        with_gate(
            "MultiCIDRServiceAllocator",
            rule("get list patch update watch", "networking.k8s.io", "servicecidrs"),
            rule("patch update", "networking.k8s.io", "servicecidrs/finalizers"),
            rule("patch update", "networking.k8s.io", "servicecidrs/status"),
            rule(READ, "networking.k8s.io", "ipaddresses"),
            RECORD_EVENTS,
        )
    ],
    "service-controller": [
        rule(READ, "core", "services"),
        rule("patch update", "core", "services/status"),
        rule("list watch", "core", "nodes"),
        RECORD_EVENTS,
    ],
    "statefulset-controller": [
        rule("list watch", "core", "pods"),
        rule(READ, "apps", "statefulsets"),
        rule("update", "apps", "statefulsets/status"),
        rule("update", "apps", "statefulsets/finalizers"),
        rule("create delete get patch update", "core", "pods"),
        rule("create delete get list patch update watch", "apps", "controllerrevisions"),
        rule("create get list watch", "core", "persistentvolumeclaims"),
        before(35, RECORD_EVENTS),
        rule("delete update", "core", "persistentvolumeclaims"),
        rule("update", "core", "pods/finalizers"),
        since(35, RECORD_EVENTS),
    ],
    "storage-version-migrator-controller": [
        with_gate(
            "StorageVersionMigrator",
            before(35, rule("create list patch watch", "*", "*")),
            since(35, before(37, rule("create list patch", "*", "*"))),
            since(37, rule("list patch", "*", "*")),
            since(36, rule("get", "apiextensions.k8s.io", "customresourcedefinitions")),
            since(36, rule("patch", "apiextensions.k8s.io", "customresourcedefinitions/status")),
            rule("update", "storagemigration.k8s.io", "storageversionmigrations/status"),
        )
    ],
    "ttl-after-finished-controller": [rule("delete get list watch", "batch", "jobs"), RECORD_EVENTS],
    "ttl-controller": [rule("list patch update watch", "core", "nodes"), RECORD_EVENTS],
    "validatingadmissionpolicy-status-controller": [
        rule(READ, "admissionregistration.k8s.io", "validatingadmissionpolicies"),
        rule("get patch update", "admissionregistration.k8s.io", "validatingadmissionpolicies/status"),
        RECORD_EVENTS,
    ],
    "volumeattributesclass-protection-controller": [
        with_gate(
            "VolumeAttributesClass",
            rule(READ, "core", "persistentvolumeclaims"),
            rule(READ, "core", "persistentvolumes"),
            rule("get list update watch", "storage.k8s.io", "volumeattributesclasses"),
            RECORD_EVENTS,
        )
    ],
}
