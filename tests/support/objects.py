"""Paths and small objects that tests share."""

PODS = "/api/v1/namespaces/{ns}/pods"
CONFIGMAPS = "/api/v1/namespaces/{ns}/configmaps"


def _metadata(name, labels):
    return {"name": name, **({"labels": labels} if labels else {})}


def pod(name, labels=None, **spec):
    spec = {"containers": [{"name": "app", "image": "example.test/app:1"}], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": _metadata(name, labels), "spec": spec}


def configmap(name, labels=None, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": _metadata(name, labels), "data": data}


def version(answer):
    return answer["metadata"]["resourceVersion"]


def names(answer):
    return [item["metadata"]["name"] for item in answer["items"]]
