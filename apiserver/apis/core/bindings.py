"""Bindings, by which a scheduler gives a pod its node. They are not stored."""

from typing import NamedTuple

from apiserver.apis.core.pod_status import set_condition
from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.checks import fields, one_of, required
from apiserver.meta.times import timestamp
from apiserver.registry.backend import Backend
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Action

_BINDING = fields(target=fields(kind=one_of("Node"), name=required()))


class _Subresource(NamedTuple):
    group: str = ""
    plural: str = "pods/binding"


def _obstacle(pod: Object) -> str:
    if "deletionTimestamp" in pod["metadata"]:
        return "is being deleted, cannot be assigned to a host"
    if node := pod["spec"].get("nodeName"):
        return f'is already assigned to node "{node}"'
    return "has non-empty .spec.schedulingGates" if "schedulingGates" in pod["spec"] else ""


class Bind(Action):
    """Serves both a pod's /binding and the bindings resource."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        metadata = body["metadata"]
        name = metadata.get("name", "")
        if not name or attributes.name not in ("", name):
            raise errors.bad_request("a Binding must have the name of its pod")
        if problems := list(_BINDING(body)):
            raise errors.invalid("", "Binding", name, problems)

        def assign(pod: Object) -> None:
            for field in ("uid", "resourceVersion"):
                if field in metadata and metadata[field] != pod["metadata"].get(field):
                    raise errors.conflict(context.client.resource("pods"), name, f"its {field} is not the Binding's")
            if obstacle := _obstacle(pod):
                raise errors.conflict(_Subresource(), name, f"pod {name} {obstacle}")
            pod["spec"]["nodeName"] = body["target"]["name"]
            if "annotations" in metadata:
                pod["metadata"].setdefault("annotations", {}).update(metadata["annotations"])
            if "labels" in metadata and context.release.has("PodTopologyLabelsAdmission"):
                pod["metadata"].setdefault("labels", {}).update(metadata["labels"])
            if context.release.has("ClearingNominatedNodeNameAfterBinding"):
                pod["status"].pop("nominatedNodeName", None)
            set_condition(pod, timestamp(attributes.now), type="PodScheduled", status="True")

        await self._backend.update(attributes, "pods", name, assign)
        return errors.success(code=201)


class Bindings(Strategy):
    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        self.action = Bind(backend)


STRATEGY = Bindings
