"""The APIs that Kubernetes has and this server lacks. Turning one on gives a warning, and a request for it says why."""

# Group versions that some version of Kubernetes can serve, as its pkg/controlplane/instance.go lists them.
PRERELEASE_VERSIONS = frozenset(
    {
        "admissionregistration.k8s.io/v1alpha1",
        "admissionregistration.k8s.io/v1beta1",
        "authentication.k8s.io/v1beta1",
        "certificates.k8s.io/v1alpha1",
        "certificates.k8s.io/v1beta1",
        "coordination.k8s.io/v1alpha2",
        "coordination.k8s.io/v1beta1",
        "internal.apiserver.k8s.io/v1alpha1",
        "lifecycle.k8s.io/v1alpha1",
        "networking.k8s.io/v1beta1",
        "resource.k8s.io/v1alpha3",
        "resource.k8s.io/v1beta1",
        "resource.k8s.io/v1beta2",
        "scheduling.k8s.io/v1alpha1",
        "scheduling.k8s.io/v1alpha2",
        "scheduling.k8s.io/v1alpha3",
        "scheduling.k8s.io/v1beta1",
        "storage.k8s.io/v1alpha1",
        "storage.k8s.io/v1beta1",
        "storagemigration.k8s.io/v1alpha1",
        "storagemigration.k8s.io/v1beta1",
    }
)
# Gates that only add these resources. They can be accepted, since a suite that never uses them is not affected.
API_GATES = {
    "CoordinatedLeaderElection": ("leasecandidates.coordination.k8s.io",),
    "DRAResourcePoolStatus": ("resourcepoolstatusrequests.resource.k8s.io",),
    "EvictionRequestAPI": ("evictionrequests.lifecycle.k8s.io", "evictions.lifecycle.k8s.io"),
    "StorageVersionAPI": ("storageversions.internal.apiserver.k8s.io",),
}
