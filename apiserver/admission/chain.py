"""The plugins in upstream's order, each imported when a write first concerns it."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Literal

from apiserver.admission.plugin import Plugin
from apiserver.attributes import Attributes
from apiserver.context import Context

EVERY_RESOURCE = None
_WORKLOADS = (
    "daemonsets.apps",
    "deployments.apps",
    "replicasets.apps",
    "statefulsets.apps",
    "cronjobs.batch",
    "jobs.batch",
)
_VOLUMES = ("persistentvolumes", "persistentvolumeclaims")
_WRITTEN_BY_KUBELETS = (
    "certificatesigningrequests.certificates.k8s.io",
    "csinodes.storage.k8s.io",
    "leases.coordination.k8s.io",
    "nodes",
    "persistentvolumeclaims",
    "podcertificaterequests.certificates.k8s.io",
    "pods",
    "resourceslices.resource.k8s.io",
    "serviceaccounts",
)
# Each plugin's module and class, and the resources (by `Resource.name`) whose writes it sees.
PLUGINS: tuple[tuple[str, tuple[str, ...] | None], ...] = (
    ("namespace_lifecycle.NamespaceLifecycle", EVERY_RESOURCE),
    ("limit_ranger.LimitRanger", ("pods", "persistentvolumeclaims")),
    ("service_account.ServiceAccount", ("pods",)),
    ("node_restriction.NodeRestriction", _WRITTEN_BY_KUBELETS),
    ("node_taints.TaintNodesByCondition", ("nodes",)),
    ("pod_security.PodSecurity", ("pods", "namespaces", "podtemplates", "replicationcontrollers", *_WORKLOADS)),
    ("priority.Priority", ("pods", "priorityclasses.scheduling.k8s.io")),
    ("default_tolerations.DefaultTolerationSeconds", ("pods",)),
    ("default_storage_class.DefaultStorageClass", ("persistentvolumeclaims",)),
    ("storage_protection.StorageObjectInUseProtection", (*_VOLUMES, "volumeattributesclasses.storage.k8s.io")),
    ("claim_resize.PersistentVolumeClaimResize", ("persistentvolumeclaims",)),
    ("owner_references.OwnerReferencesPermissionEnforcement", EVERY_RESOURCE),
    ("pod_topology_labels.PodTopologyLabels", ("pods",)),
    ("runtime_class.RuntimeClass", ("pods",)),
    ("certificates.Certificates", ("certificatesigningrequests.certificates.k8s.io",)),
    ("certificates.ClusterTrustBundleAttest", ("clustertrustbundles.certificates.k8s.io",)),
    ("certificates.PodCertificateSigning", ("podcertificaterequests.certificates.k8s.io",)),
    ("default_ingress_class.DefaultIngressClass", ("ingresses.networking.k8s.io",)),
    ("dynamic.PoliciesAndWebhooks", EVERY_RESOURCE),
    ("resource_quota.ResourceQuota", EVERY_RESOURCE),
)
_OFF_BY_DEFAULT = frozenset({"OwnerReferencesPermissionEnforcement"})
Step = Callable[[Attributes], Awaitable[None]]


class Chain:
    def __init__(self, context: Context) -> None:
        self._context = context
        config = context.config
        off = (_OFF_BY_DEFAULT - config.enabled_admission_plugins) | config.disabled_admission_plugins
        self._enabled = [(path, resources) for path, resources in PLUGINS if path.rpartition(".")[2] not in off]
        self._plugins: dict[str, Plugin] = {}
        self._steps: dict[tuple[str, str], list[Step]] = {}

    async def mutate(self, attributes: Attributes) -> None:
        steps = self._steps_for("mutate", attributes.resource.name)
        for step in steps:
            await step(attributes)
        if attributes.rounds and attributes.rounds.needs_second:
            attributes.rounds.is_second = True
            for step in steps:
                await step(attributes)

    async def validate(self, attributes: Attributes) -> None:
        for step in self._steps_for("validate", attributes.resource.name):
            await step(attributes)

    def _steps_for(self, phase: Literal["mutate", "validate"], resource: str) -> list[Step]:
        if (phase, resource) not in self._steps:
            concerned = [
                self._plugin(path) for path, resources in self._enabled if not resources or resource in resources
            ]
            overriding = [p for p in concerned if getattr(type(p), phase) is not getattr(Plugin, phase)]
            self._steps[phase, resource] = [getattr(plugin, phase) for plugin in overriding]
        return self._steps[phase, resource]

    def _plugin(self, path: str) -> Plugin:
        if path not in self._plugins:
            module, _, name = path.rpartition(".")
            self._plugins[path] = getattr(import_module(f"apiserver.admission.{module}"), name)(self._context)
        return self._plugins[path]
