"""Keeps a ConfigMap for each Greeting, and removes it before the Greeting goes. Run it with `kopf run`."""

import kopf
import kubernetes

GREETINGS = ("example.test", "v1", "greetings")


@kopf.on.startup()
def configure(settings, **_):
    kubernetes.config.load_kube_config()
    # Its Role covers one namespace, and neither Events nor a watch on CRDs.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.finalizer = "example.test/greeter"


@kopf.on.create(*GREETINGS)
def greet(name, namespace, spec, **_):
    body = {"metadata": {"name": name}, "data": {"text": f"Hello, {spec['whom']}!"}}
    kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, body)
    return {"configMap": name}


@kopf.on.delete(*GREETINGS)
def part(name, namespace, **_):
    kubernetes.client.CoreV1Api().delete_namespaced_config_map(name, namespace)
