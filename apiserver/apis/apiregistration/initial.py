"""A local APIService for each built-in group version."""

from collections.abc import Iterator
from functools import lru_cache

from apiserver.catalog.release import Release
from apiserver.config import Config
from apiserver.meta import Object

API_SERVICES = "apiservices.apiregistration.k8s.io"
# "onstart" on those of built-in groups, and "true" on those that follow the custom resources.
AUTOMANAGED = "kube-aggregator.kubernetes.io/automanaged"
LOCAL = {"type": "Available", "status": "True", "reason": "Local", "message": "Local APIServices are always available"}
# The priority of the group and that of the version, by the APIService's name. Discovery lists the highest first.
PRIORITIES = {
    "v1.": (18000, 1),
    "v1.apps": (17800, 15),
    "v1.events.k8s.io": (17750, 15),
    "v1.authentication.k8s.io": (17700, 15),
    "v1.authorization.k8s.io": (17600, 15),
    "v2.autoscaling": (17500, 30),
    "v1.autoscaling": (17500, 15),
    "v1.batch": (17400, 15),
    "v1.certificates.k8s.io": (17300, 15),
    "v1.networking.k8s.io": (17200, 15),
    "v1.policy": (17100, 15),
    "v1.rbac.authorization.k8s.io": (17000, 15),
    "v1.storage.k8s.io": (16800, 15),
    "v1.admissionregistration.k8s.io": (16700, 15),
    "v1beta1.admissionregistration.k8s.io": (16700, 12),
    "v1.apiextensions.k8s.io": (16700, 15),
    "v1.scheduling.k8s.io": (16600, 15),
    "v1.coordination.k8s.io": (16500, 15),
    "v1.node.k8s.io": (16300, 15),
    "v1.resource.k8s.io": (16200, 21),
    "v1beta2.resource.k8s.io": (16200, 15),
    "v1beta1.resource.k8s.io": (16200, 9),
    "v1.discovery.k8s.io": (16200, 15),
    "v1.flowcontrol.apiserver.k8s.io": (16100, 21),
    "v1.storagemigration.k8s.io": (15800, 15),
}
CUSTOM_PRIORITIES = (1000, 100)


def local_api_service(name: str, automanaged: str) -> Object:
    version, _, group = name.partition(".")
    group_priority, version_priority = PRIORITIES.get(name, CUSTOM_PRIORITIES)
    spec: Object = {"group": group} if group else {}
    spec |= {"version": version, "groupPriorityMinimum": group_priority, "versionPriority": version_priority}
    metadata = {"name": name, "labels": {AUTOMANAGED: automanaged}}
    return {"metadata": metadata, "spec": spec, "status": {"conditions": [LOCAL]}}


@lru_cache(maxsize=8)
def _built_in(release: Release) -> list[tuple[str, Object]]:
    served = {f"{resource.version}.{resource.group}" for resource in release.served}
    return [(API_SERVICES, local_api_service(name, "onstart")) for name in PRIORITIES if name in served]


def objects(config: Config, release: Release) -> Iterator[tuple[str, Object]]:
    return iter(_built_in(release))
