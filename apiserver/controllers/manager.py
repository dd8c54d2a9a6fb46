"""Which controllers exist, which of them a server runs, and how they start and stop."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module

from apiserver.config import Config, StartupError
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.election import when_elected

# Each name stands for the CONTROLLERS of a module of this package, which is imported only if it is chosen.
_HOUSEKEEPING = {
    "garbage-collector": "garbage_collector",
    "namespace": "namespace",
    "service-account": "service_account",
    "role-aggregation": "clusterrole_aggregation",
    "protection": "protection",
    "storage-version-migrator": "storage_version_migrator",
}
_WORKLOADS = {
    "deployment": "deployment",
    "replicaset": "replicaset",
    "statefulset": "statefulset",
    "daemonset": "daemonset",
    "job": "job",
    "cronjob": "cronjob",
    "horizontal-pod-autoscaler": "horizontal_pod_autoscaler",
    "endpoints": "endpoints",
    "resource-quota": "resource_quota",
    "load-balancer": "load_balancer",
    "service-account-token": "service_account_token",
    "certificate-signing": "certificate_signing",
    "claims": "persistent_volume_binder",
    "disruption": "disruption",
    "resource-claim": "resource_claim",
    "node-lifecycle": "node_lifecycle",
    "taint-eviction": "taint_eviction",
    "device-taint-eviction": "device_taint_eviction",
    "pod-garbage-collector": "pod_garbage_collector",
}
# Tests assert on a namespace's ConfigMaps, so this one is not in `default` unless pods need it.
_ROOT_CA = "root-ca-cert-publisher"
_MODULES = {**_HOUSEKEEPING, **_WORKLOADS, _ROOT_CA: "root_ca_cert_publisher"}
# These have packages of their own, so server.py gives them to `controlling`.
_COMPONENTS = ("scheduler", "kubelet")
NAMES = (*_HOUSEKEEPING, *_WORKLOADS, *_COMPONENTS, _ROOT_CA)
# Kubernetes' own limit.
MOST_NODES = 5000
# Imports a component, and returns its controllers.
Loader = Callable[[], Iterable[Callable[[Context], Controller]]]


def chosen(config: Config) -> list[str]:
    """Nodes always bring their kubelet, and add the workload controllers to `default`. "-NAME" leaves one out."""
    with_nodes = (*_WORKLOADS, *_COMPONENTS) if config.nodes else ()
    groups = {"none": (), "default": (*_HOUSEKEEPING, *with_nodes), "all": NAMES}
    wanted = {"kubelet"} if config.nodes else set()
    if config.service_account_admission and (config.nodes or "default" in config.controllers):
        wanted.add(_ROOT_CA)
    for word in config.controllers:
        if word not in groups and word.removeprefix("-") not in NAMES:
            raise StartupError(f"there is no controller {word!r}: choose from {', '.join((*groups, *NAMES))}")
        wanted.update(groups.get(word, (word,)))
    return [name for name in NAMES if name in wanted and f"-{name}" not in wanted]


@asynccontextmanager
async def controlling(context: Context, components: Mapping[str, Loader]) -> AsyncIterator[None]:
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
        async with when_elected(context, partial(_running, names=names, components=components)):
            yield
    else:
        async with _running(context, names, components):
            yield


@asynccontextmanager
async def _running(context: Context, names: list[str], components: Mapping[str, Loader]) -> AsyncIterator[None]:
    controllers: list[Controller] = []
    for name in names:
        if name in _COMPONENTS:
            makers = components[name]()
        else:
            makers = import_module(f"apiserver.controllers.{_MODULES[name]}").CONTROLLERS
        controllers += [make(context) for make in makers]
    try:
        for controller in controllers:
            await controller.prepare()
        # Otherwise the objects that `prepare` stored would arrive as changes, and be reconciled a second time.
        await context.informers.sync()
        for controller in controllers:
            controller.start()
        yield
    finally:
        for controller in controllers:
            await controller.stop()
