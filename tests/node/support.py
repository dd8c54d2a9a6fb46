"""Pods for the kubelet's tests, and ways to look at them."""

import subprocess

from apiserver.testing.api_server import thread_of
from tests.support.programs import program
from tests.support.waiting import until
from tests.support.workloads import events_about

IDLE = "trap 'exit 0' TERM; sleep 600 & wait"


def container(name="app", **fields):
    return {"name": name, "image": f"example.test/{name}:1", **fields}


def shell(script=IDLE, name="app", **fields):
    return container(name, command=["sh", "-c", script], **fields)


def pod(name="p", *containers, annotations=None, **spec):
    notes = {f"apiserver.test/{key}": value for key, value in (annotations or {}).items()}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": notes},
        "spec": {"containers": [*containers] or [container()], **spec},
    }


def mounted(path, volume="v", **fields):
    return {"volumeMounts": [{"name": volume, "mountPath": path, **fields}]}


def status_of(found, name="app"):
    groups = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    return {each["name"]: each for group in groups for each in found["status"].get(group, ())}[name]


def await_state(server, kind, reason=None, *, pod="p", name="app"):
    """The container's status, once it is waiting, running or terminated with this reason."""

    def holds(found):
        return status_of(found, name)["state"][kind].get("reason") == reason

    return status_of(server.wait_for("pods", pod, holds, timeout=30), name)


def await_phase(server, phase, name="p"):
    return server.wait_for("pods", name, {"status": {"phase": phase}}, timeout=30)


def await_restarts(server, count, name="p"):
    return server.wait_for("pods", name, lambda found: status_of(found)["restartCount"] == count, timeout=30)


def await_event(server, reason, name="p"):
    return until(lambda: [each for each in events_about(server, name) if each["reason"] == reason])[0]


def try_kubectl(server, *arguments, stdin=b""):
    environment = {"KUBECONFIG": str(server.kubeconfig), "HOME": str(server.kubeconfig.parent)}
    command = [program("kubectl"), *arguments]
    return subprocess.run(command, env=environment, input=stdin, capture_output=True, timeout=60)


def word_of(found, name="app"):
    """A container's state, as kubectl names it."""
    ((kind, facts),) = status_of(found, name)["state"].items()
    return facts.get("reason", kind)


def watched(server):
    """A list that gets each version of a pod that is stored from now on."""
    seen = []
    thread = thread_of(server)
    informers = thread.server.context.informers
    thread.call(lambda: informers.informer("pods").subscribe(lambda _, new: new and seen.append(new)))
    return seen
