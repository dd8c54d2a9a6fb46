"""Extended resources that a DeviceClass provides. The scheduler makes one claim for all that a pod asks for."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from apiserver.apis.shared.devices import EXTENDED_CLAIM, IMPLICIT_RESOURCE, is_for_extended_resources
from apiserver.apis.shared.pod.spec import is_sidecar
from apiserver.client.objects import controlled_by, controller_of, key_of
from apiserver.client.protocols import Informer
from apiserver.meta import Object
from apiserver.meta.quantity import amount
from apiserver.meta.times import epoch_seconds


class Wish(NamedTuple):
    """The spec of the claim, and the pod's `requestMappings`."""

    spec: Object
    mappings: list[Object]


def by_resource_name(device_class: Object) -> list[str]:
    explicit = device_class["spec"].get("extendedResourceName")
    return [IMPLICIT_RESOURCE + device_class["metadata"]["name"], *filter(None, [explicit])]


def by_pod(claim: Object) -> list[str]:
    """An index of the claims that were made for extended resources, by their pod's uid."""
    return [controller_of(claim).get("uid", "")] if is_for_extended_resources(claim) else []


def classes_providing(resources: Iterable[str], classes: Informer) -> dict[str, str]:
    """For each resource that has one, the name of its class. Of several the newest wins, and then the first by name."""

    def rank(device_class: Object) -> tuple[float, str]:
        return -epoch_seconds(device_class["metadata"]["creationTimestamp"]), device_class["metadata"]["name"]

    index = classes.index(by_resource_name)
    return {name: min(map(rank, index.objects(name)))[1] for name in resources if index.keys(name)}


def wish_of(spec: Object, class_names: Mapping[str, str]) -> Wish:
    """Each container that lasts has a request of its own. An init container borrows from those that start later."""
    inits = spec.get("initContainers", ())
    containers = [*inits, *spec["containers"]]
    requests = []
    mappings = []
    for resource, class_name in sorted(class_names.items()):
        counts = [int(amount(each["resources"].get("requests", {}).get(resource, "0"))) for each in containers]
        ending = [position for position, each in enumerate(inits) if counts[position] and not is_sidecar(each)]
        own = {position: count for position, count in enumerate(counts) if count and position not in ending}
        used = {position: [position] for position in own}
        shortfalls = {}
        for position in ending:
            used[position] = []
            shortfalls[position] = counts[position]
            for lender, count in own.items():
                if lender > position and shortfalls[position] > 0:
                    used[position].append(lender)
                    shortfalls[position] -= count
        # Init containers run one at a time, so one request covers what any of them still lacks.
        lacking = [position for position in ending if shortfalls[position] > 0]
        if lacking:
            neediest = max(lacking, key=shortfalls.__getitem__)
            own[neediest] = shortfalls[neediest]
            for position in lacking:
                used[position].append(neediest)
        names = {position: _request_name(position, containers[position], resource) for position in own}
        for position, count in own.items():
            asked = {"deviceClassName": class_name, "allocationMode": "ExactCount", "count": count}
            requests.append({"name": names[position], "exactly": asked})
        mappings += [
            {"containerName": containers[position]["name"], "resourceName": resource, "requestName": names[lender]}
            for position, lenders in sorted(used.items())
            for lender in lenders
        ]
    return Wish({"devices": {"requests": sorted(requests, key=lambda request: request["name"])}}, mappings)


def _request_name(position: int, container: Object, resource: str) -> str:
    return f"container-{position}-request-{sorted(container['resources']['requests']).index(resource)}"


def new_claim(pod: Object, spec: Object) -> Object:
    namespace, name = key_of(pod)
    metadata = {
        "namespace": namespace,
        "generateName": f"{name}-extended-resources-",
        "annotations": {EXTENDED_CLAIM: "true"},
        "ownerReferences": [{key: value for key, value in controlled_by(pod).items() if key != "blockOwnerDeletion"}],
    }
    return {"metadata": metadata, "spec": spec}
