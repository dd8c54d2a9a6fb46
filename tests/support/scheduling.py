"""Manifests and waits for tests of the scheduler, and of the controllers for volumes, devices and nodes."""

from tests.support.waiting import until
from tests.support.workloads import bare_pod, core

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def pod(name, app=None, cpu=None, on=None, **spec):
    """`on` is the one node that it selects."""
    if cpu:
        spec["containers"] = [{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}]
    if on:
        spec["nodeSelector"] = {HOSTNAME: on}
    made = bare_pod(name, **spec)
    made["metadata"]["labels"] = {"app": app or name}
    return made


def manifest(api_version, kind, name, **fields):
    return {**core(kind, name, **fields), "apiVersion": api_version}


def plain_node(name, cpu="4", **labels):
    """A node that no kubelet serves."""
    room = {"cpu": cpu, "memory": "8Gi", "pods": "50"}
    node = core("Node", name, status={"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]})
    node["metadata"]["labels"] = {HOSTNAME: name, **labels}
    return node


def term(app, key=HOSTNAME):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def among(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def condition(obj, kind):
    return next((each for each in obj["status"].get("conditions", ()) if each["type"] == kind), {})


def node_of(server, name, namespace="default"):
    return until(lambda: server.get("pods", name, namespace)["spec"].get("nodeName"))


def place(server, made):
    server.apply(made)
    return node_of(server, made["metadata"]["name"], made["metadata"].get("namespace", "default"))


def refused(server, name, phrase):
    """The pod's PodScheduled condition, once its message has the phrase."""
    found = server.wait_for("pods", name, lambda got: phrase in condition(got, "PodScheduled").get("message", ""))
    return condition(found, "PodScheduled")


def event(server, name, reason):
    return until(lambda: server.list("events", fields=f"involvedObject.name={name},reason={reason}"))[-1]
