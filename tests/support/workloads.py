"""Manifests for tests of controllers, and kubectl on the fixture."""

import subprocess

from tests.support.programs import program


def template(app="web", behavior=None, **spec):
    notes = {f"apiserver.test/{name}": value for name, value in (behavior or {}).items()}
    spec = {"containers": [{"name": "app", "image": "example.test/app:1"}], **spec}
    return {"metadata": {"labels": {"app": app}, "annotations": notes}, "spec": spec}


def workload(kind, name="web", pod=None, **spec):
    selected = {"selector": {"matchLabels": {"app": name}}, "template": template(name, **pod or {})}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": {**selected, **spec}}


def job(name="work", pod=None, **spec):
    spec = {"template": template(name, **{"restartPolicy": "Never", **(pod or {})}), **spec}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def bare_pod(name, **pod):
    made = template(name, **pod)
    return {"apiVersion": "v1", "kind": "Pod", **made, "metadata": {**made["metadata"], "name": name}}


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def names_of(objects):
    return [each["metadata"]["name"] for each in objects]


def run(server, name, *arguments, cwd=None):
    """A program's output. Its home is the fixture's own folder, so that it keeps no cache elsewhere."""
    environment = {"KUBECONFIG": str(server.kubeconfig), "HOME": str(server.kubeconfig.parent)}
    done = subprocess.run(
        [program(name), *arguments], env=environment, cwd=cwd, capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def kubectl(server, *arguments):
    return run(server, "kubectl", *arguments)


def events_about(server, name):
    return server.list("events", fields=f"involvedObject.name={name}")


def reasons_about(server, name):
    return {event["reason"] for event in events_about(server, name)}


def conditions_of(obj):
    """In their order: each one's type, status and reason."""
    return [(each["type"], each["status"], each.get("reason")) for each in obj["status"].get("conditions", ())]


def next_image():
    """A merge patch that starts a rollout."""
    return {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "example.test/app:2"}]}}}}
