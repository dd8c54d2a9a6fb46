"""Pods that run tool.py, and Services in front of them."""

import json
import sys
from pathlib import Path

from tests.node.support import container, pod, shell
from tests.support.workloads import core, kubectl

TOOL = [sys.executable, "-I", str(Path(__file__).with_name("tool.py"))]
REFUSED = "Connection refused"


def server_pod(name, app="web", port=8080, ports=None, ready=None, **spec):
    ports = ports or [{"name": "main", "containerPort": port}]
    probe = {**(ready or {"tcpSocket": {"port": port}}), "periodSeconds": 1}
    server = container(command=[*TOOL, "1", "serve", str(port)], ports=ports, readinessProbe=probe)
    made = pod(name, server, terminationGracePeriodSeconds=0, **spec)
    made["metadata"]["labels"] = {"app": app}
    return made


def service(name, app="web", **spec):
    """Its port 80 leads to the pods' 8080: over TCP by the port's name, and over UDP by its number."""
    ports = [
        {"name": "tcp", "port": 80, "targetPort": "main"},
        {"name": "udp", "port": 80, "targetPort": 8080, "protocol": "UDP"},
    ]
    return core("Service", name, spec={"ports": ports, **({"selector": {"app": app}} if app else {}), **spec})


def endpoint_slice(name, *endpoints, port=8080):
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "endpoints": list(endpoints),
        "ports": [{"name": "tcp", "port": port}],
    }


def start(server, *manifests):
    """Returns when the pods among them are ready, and the Services have heard of that."""
    server.apply(list(manifests))
    for each in manifests:
        if each["kind"] == "Pod":
            server.wait_for("pods", each["metadata"]["name"], "Ready", timeout=60)
    server.settle(quiet=0, timeout=60)


def client_pod(name="client", **spec):
    return pod(name, shell(), terminationGracePeriodSeconds=0, **spec)


def address_of(server, name):
    return server.get("pods", name)["status"]["podIP"]


def ask_often(server, times, *call, client="client"):
    return json.loads(kubectl(server, "exec", client, "--", *TOOL, str(times), *map(str, call)))


def ask(server, *call, client="client"):
    return ask_often(server, 1, *call, client=client)[0]


def who_answers(server, protocol, host, port=80, *, times=1, client="client"):
    """The pods' names, or the errors."""
    answers = ask_often(server, times, protocol, host, port, client=client)
    return {answer.split()[0] if answer[-1].isdigit() else answer for answer in answers}
