"""The objects that the benchmark sends. `@N@` stands for a number that differs in every request.

`@APP@` and `@NODE@` are that number's remainders, so that pods spread evenly over labels and nodes.
"""

import json

PODS = "/api/v1/namespaces/default/pods"
TOYS = "/apis/example.test/v1/namespaces/default/toys"
APPS = 100
NODES = 5000
PROTOBUF = "application/vnd.kubernetes.protobuf"

_PROBE = {"httpGet": {"path": "/healthz", "port": "http"}, "initialDelaySeconds": 5}
_OWNER = {
    "apiVersion": "apps/v1",
    "kind": "ReplicaSet",
    "name": "app-@APP@-6d4cf56db6",
    "uid": "5f0c1f7e-8d0b-4c57-9a53-app@APP@",
    "controller": True,
    "blockOwnerDeletion": True,
}
_CONTAINER = {
    "name": "app",
    "image": "example.test/team/app-@APP@:1.27.3",
    "ports": [{"name": "http", "containerPort": 8080}],
    "env": [{"name": "SHARD", "value": "@N@"}, {"name": "LOG_LEVEL", "value": "info"}],
    "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
    "readinessProbe": _PROBE,
    "volumeMounts": [{"name": "settings", "mountPath": "/etc/app", "readOnly": True}],
}
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {
        "name": "pod-@N@",
        "generateName": "app-@APP@-6d4cf56db6-",
        "labels": {"app": "app-@APP@", "pod-template-hash": "6d4cf56db6"},
        "annotations": {"example.test/revision": "@N@"},
        "ownerReferences": [_OWNER],
    },
    "spec": {
        "nodeName": "node-@NODE@",
        "containers": [_CONTAINER],
        "volumes": [{"name": "settings", "configMap": {"name": "app-@APP@"}}],
    },
}
NODE = {"metadata": {"name": "node-@N@", "labels": {"zone": "zone-@APP@"}}, "status": {"capacity": {"cpu": "8"}}}
LABEL_PATCH = {"metadata": {"labels": {"turn": "t@N@"}}}
LABEL_APPLY = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod-@POD@", "labels": {"applied": "t@N@"}}}
TOY = {
    "apiVersion": "example.test/v1",
    "kind": "Toy",
    "metadata": {"name": "toy-@N@"},
    "spec": {"min": 1, "max": 9, "colour": "c@N@", "parts": ["wheel-@N@", "axle"]},
}
_TOY_SPEC = {
    "type": "object",
    "properties": {
        "min": {"type": "integer"},
        "max": {"type": "integer"},
        "colour": {"type": "string", "maxLength": 63},
        "parts": {"type": "array", "maxItems": 10, "items": {"type": "string", "maxLength": 63}},
    },
    "x-kubernetes-validations": [
        {"rule": "self.min <= self.max"},
        {"rule": "self.colour.startsWith('c')"},
        {"rule": "self.parts.all(part, part.matches('^[a-z0-9-]+$'))"},
    ],
}
TOY_DEFINITION = {
    "metadata": {"name": "toys.example.test"},
    "spec": {
        "group": "example.test",
        "scope": "Namespaced",
        "names": {"plural": "toys", "kind": "Toy"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": _TOY_SPEC}}},
            }
        ],
    },
}


def deployment(name, replicas):
    labels = {"app": name}
    requests = {"cpu": "100m", "memory": "128Mi"}
    container = {"name": "app", "image": "example.test/app:1", "resources": {"requests": requests}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def text(body: object) -> str:
    return json.dumps(body, separators=(",", ":"))


def filled(template, number, pods=1):
    """As requests.lua does it."""
    values = {"@N@": number, "@POD@": number * 7919 % pods, "@APP@": number % APPS, "@NODE@": number % NODES}
    for name, value in values.items():
        template = template.replace(name, str(value))
    return template
