"""The plugins in upstream's order, each imported when a write first concerns it."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import NamedTuple

from apiserver.admission.plugin import Plugin
from apiserver.attributes import Attributes
from apiserver.client.protocols import Informer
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
    ("dynamic.MutatingAdmissionPolicy", EVERY_RESOURCE),
    ("dynamic.MutatingAdmissionWebhook", EVERY_RESOURCE),
    ("dynamic.ValidatingAdmissionPolicy", EVERY_RESOURCE),
    ("dynamic.ValidatingAdmissionWebhook", EVERY_RESOURCE),
    ("resource_quota.ResourceQuota", EVERY_RESOURCE),
)
_OFF_BY_DEFAULT = frozenset({"OwnerReferencesPermissionEnforcement"})
# A plugin's `mutate` or `validate`, and its `needs`.
_Step = tuple[Callable[[Attributes], Awaitable[None]], Informer | None]


class _Steps(NamedTuple):
    mutating: list[_Step]
    validating: list[_Step]


class Chain:
    def __init__(self, context: Context) -> None:
        self._context = context
        config = context.config
        off = (_OFF_BY_DEFAULT - config.enabled_admission_plugins) | config.disabled_admission_plugins
        self._enabled = [(path, resources) for path, resources in PLUGINS if path.rpartition(".")[2] not in off]
        self._plugins: dict[str, Plugin | None] = {}
        # By the name of a resource.
        self._steps: dict[str, _Steps] = {}

    async def mutate(self, attributes: Attributes) -> None:
        resource = attributes.resource.name
        for step, needs in (self._steps.get(resource) or self._plan(resource)).mutating:
            if needs is None or not needs.is_empty():
                await step(attributes)
        rounds = attributes.rounds
        if rounds and rounds.needs_second and not rounds.is_second:
            rounds.is_second = True
            await self.mutate(attributes)

    async def validate(self, attributes: Attributes) -> None:
        resource = attributes.resource.name
        for step, needs in (self._steps.get(resource) or self._plan(resource)).validating:
            if needs is None or not needs.is_empty():
                await step(attributes)

    def _plan(self, resource: str) -> _Steps:
        paths = [path for path, resources in self._enabled if not resources or resource in resources]
        plugins = list(filter(None, map(self._plugin, paths)))
        self._steps[resource] = _Steps(
            [(each.mutate, each.needs) for each in plugins if type(each).mutate is not Plugin.mutate],
            [(each.validate, each.needs) for each in plugins if type(each).validate is not Plugin.validate],
        )
        return self._steps[resource]

    def _plugin(self, path: str) -> Plugin | None:
        if path not in self._plugins:
            module, _, name = path.rpartition(".")
            plugin_type: type[Plugin] = getattr(import_module(f"apiserver.admission.{module}"), name)
            self._plugins[path] = plugin_type(self._context) if plugin_type.is_wanted(self._context) else None
        return self._plugins[path]
