"""Which controllers exist, which of them a server runs, and how they start and stop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module

from apiserver.config import Config, StartupError
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.election import when_elected

# Each name stands for the CONTROLLERS of a module, which is imported only if it is chosen.
_HOUSEKEEPING = {
    "garbage-collector": "controllers.garbage_collector",
    "namespace": "controllers.namespace",
    "service-account": "controllers.service_account",
    "role-aggregation": "controllers.clusterrole_aggregation",
    "protection": "controllers.protection",
}
_WORKLOADS = {
    "deployment": "controllers.deployment",
    "replicaset": "controllers.replicaset",
    "statefulset": "controllers.statefulset",
    "daemonset": "controllers.daemonset",
    "job": "controllers.job",
    "cronjob": "controllers.cronjob",
    "horizontal-pod-autoscaler": "controllers.horizontal_pod_autoscaler",
    "endpoints": "controllers.endpoints",
    "resource-quota": "controllers.resource_quota",
    "load-balancer": "controllers.load_balancer",
    "service-account-token": "controllers.service_account_token",
    "certificate-signing": "controllers.certificate_signing",
    "claims": "controllers.persistent_volume_binder",
    "disruption": "controllers.disruption",
    "resource-claim": "controllers.resource_claim",
    "node-lifecycle": "controllers.node_lifecycle",
    "taint-eviction": "controllers.taint_eviction",
    "pod-garbage-collector": "controllers.pod_garbage_collector",
    "scheduler": "scheduler.scheduler",
    "kubelet": "node.kubelet",
}
# Tests assert on a namespace's ConfigMaps, so this one is not in `default` unless pods need it.
_ROOT_CA = "root-ca-cert-publisher"
_MODULES = {**_HOUSEKEEPING, **_WORKLOADS, _ROOT_CA: "controllers.root_ca_cert_publisher"}
NAMES = tuple(_MODULES)
# Kubernetes' own limit.
MOST_NODES = 5000


def chosen(config: Config) -> list[str]:
    """Nodes always bring their kubelet, and add the workload controllers to `default`. "-NAME" leaves one out."""
    groups = {"none": (), "default": (*_HOUSEKEEPING, *(_WORKLOADS if config.nodes else ())), "all": NAMES}
    wanted = {"kubelet"} if config.nodes else set()
    if config.service_account_admission and (config.nodes or "default" in config.controllers):
        wanted.add(_ROOT_CA)
    for word in config.controllers:
        if word not in groups and word.removeprefix("-") not in NAMES:
            raise StartupError(f"there is no controller {word!r}: choose from {', '.join((*groups, *NAMES))}")
        wanted.update(groups.get(word, (word,)))
    return [name for name in NAMES if name in wanted and f"-{name}" not in wanted]


@asynccontextmanager
async def controlling(context: Context) -> AsyncIterator[None]:
    """Runs the chosen controllers for as long as the block lasts. Raises StartupError and ApiError."""
    config = context.config
    names = chosen(context.config)
    if config.read_only and config.nodes:
        raise StartupError("--nodes has to write, so it cannot go with --read-only")
    if not 0 <= config.nodes <= MOST_NODES:
        raise StartupError(f"the number of nodes must be from 0 to {MOST_NODES}, not {config.nodes}")
    if config.read_only or not names:
        yield
    elif config.etcd:
        async with when_elected(context, partial(_running, names=names)):
            yield
    else:
        async with _running(context, names):
            yield


@asynccontextmanager
async def _running(context: Context, names: list[str]) -> AsyncIterator[None]:
    modules = (import_module(f"apiserver.{_MODULES[name]}") for name in names)
    controllers: list[Controller] = [make(context) for module in modules for make in module.CONTROLLERS]
    try:
        for controller in controllers:
            await controller.prepare()
        # What `prepare` stored would otherwise come as news, and be looked at once more.
        await context.informers.sync()
        for controller in controllers:
            controller.start()
        yield
    finally:
        for controller in controllers:
            await controller.stop()
