"""The IPAddress object by which a Service holds a cluster IP."""

from apiserver.meta import Object, addresses

# Marks the addresses that API servers hold for Services, and may reclaim.
MANAGER_LABEL = "ipaddress.kubernetes.io/managed-by"
MANAGER = "ipallocator.k8s.io"


def parent_reference(service: Object) -> Object:
    return {"resource": "services", "namespace": service["metadata"]["namespace"], "name": service["metadata"]["name"]}


def address_object(address: addresses.Address, service: Object) -> Object:
    labels = {"ipaddress.kubernetes.io/ip-family": addresses.family(address), MANAGER_LABEL: MANAGER}
    return {"metadata": {"name": str(address), "labels": labels}, "spec": {"parentRef": parent_reference(service)}}
