"""Manifests for tests of dynamic resource allocation."""

from tests.support.scheduling import manifest, pod

VERSION = "resource.k8s.io/v1"
DRIVER = "gpu.example.test"
POOL = {"name": "pool", "generation": 1, "resourceSliceCount": 1}
LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('10Gi')) > 0"


def gpu(number, numa=0, memory="80Gi"):
    attributes = {"numa": {"int": numa}, "firmware": {"version": "1.2.3"}}
    return {"name": f"gpu-{number}", "attributes": attributes, "capacity": {"memory": {"value": memory}}}


def publish(server, *devices, node="node-2", **more):
    selector = {"cel": {"expression": f"device.driver == '{DRIVER}'"}}
    spec = {"driver": DRIVER, "nodeName": node, "pool": {**POOL, "name": node}, "devices": list(devices), **more}
    server.apply(manifest(VERSION, "DeviceClass", "gpu", spec={"selectors": [selector]}))
    server.apply(manifest(VERSION, "ResourceSlice", node, spec=spec))


def asking(expression="true", **more):
    return {"deviceClassName": "gpu", "selectors": [{"cel": {"expression": expression}}], **more}


def claim(name, asked, **devices):
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": asked}], **devices}}
    return manifest(VERSION, "ResourceClaim", name, spec=spec)


def user(name, claim_name, **spec):
    return pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": claim_name}], **spec)


def granted(found):
    return [(each["request"], each["device"]) for each in found["status"]["allocation"]["devices"]["results"]]
