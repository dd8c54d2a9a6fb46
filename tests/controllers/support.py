"""A server on the test's own loop, whose webhooks the test answers."""

from contextlib import asynccontextmanager

from tests.support.serving import served
from tests.support.waiting import eventually
from tests.support.webhooks import serving_webhooks

RESOURCES = {
    "ReplicaSet": "replicasets.apps",
    "Deployment": "deployments.apps",
    "StatefulSet": "statefulsets.apps",
    "DaemonSet": "daemonsets.apps",
    "Job": "jobs.batch",
    "HorizontalPodAutoscaler": "horizontalpodautoscalers.v2.autoscaling",
    "Pod": "pods",
    "ConfigMap": "configmaps",
    "Namespace": "namespaces",
}


class Cluster:
    def __init__(self, api, hooks):
        self.api = api
        self.client = api.server.context.client
        self.clock = api.server.context.clock
        self.supervisor = api.server.supervisor
        self._hooks = hooks

    async def create(self, obj, namespace="default"):
        metadata = obj["metadata"] if obj["kind"] == "Namespace" else {**obj["metadata"], "namespace": namespace}
        return await self.client.create(RESOURCES[obj["kind"]], {**obj, "metadata": metadata})

    async def change(self, obj, **spec):
        """Patches the spec of an object in `default`, and returns the object once the cluster is at rest."""
        await self.client.patch(RESOURCES[obj["kind"]], obj["metadata"]["name"], "default", {"spec": spec})
        return await self.settled(obj)

    async def settled(self, obj):
        await self.at_rest()
        return await self.client.get(RESOURCES[obj["kind"]], obj["metadata"]["name"], "default")

    def changes_of(self, *resources):
        """A list that grows by each version of these resources' objects, in the order of storage."""
        changes = []
        for resource in resources:
            self.api.server.context.informers.informer(resource).subscribe(lambda old, new: changes.append(new or old))
        return changes

    async def count(self, resource, **selectors):
        return len(await self.client.select(resource, "default", **selectors))

    async def wait_for_count(self, count, resource, **selectors):
        async def has_count():
            return await self.count(resource, **selectors) == count

        await eventually(has_count)

    async def add_webhook(self, operation, resource, answer):
        """`answer` takes a review's request, and gives its response."""
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]}
        webhook = {
            "name": "hook.example.test",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 30,
            "clientConfig": self._hooks.add("hook", answer),
            "rules": [rule],
        }
        configuration = {"metadata": {"name": "hook"}, "webhooks": [webhook]}
        await self.client.create("mutatingwebhookconfigurations.admissionregistration.k8s.io", configuration)
        await self.supervisor.until_idle()

    async def remove_webhook(self):
        await self.client.delete("mutatingwebhookconfigurations.admissionregistration.k8s.io", "hook")

    async def at_rest(self):
        await eventually(lambda: self.supervisor.is_idle)


@asynccontextmanager
async def cluster_of(folder, **settings):
    async with serving_webhooks(folder) as hooks, served(controllers=("default",), **settings) as api:
        yield Cluster(api, hooks)
