"""Keeps a local APIService for each group version of the custom resources, and none for an API that is gone."""

from apiserver.apis.apiregistration.initial import API_SERVICES, AUTOMANAGED, PRIORITIES, local_api_service
from apiserver.catalog.resources import Resource
from apiserver.client.objects import labels_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove, save
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object


class RegistrationController(Controller):
    resource = API_SERVICES
    component = "apiservice-registration"
    field_manager = "kube-apiserver"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.subscriptions.append(self.informers.subscribe_to_resources(self._on_resource))
        for resource in self.client.catalog:
            self._on_resource(resource)

    def _on_resource(self, resource: Resource) -> None:
        if resource.is_custom:
            self.queue.add(("", f"{resource.version}.{resource.group}"))

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new is None or _is_managed(new) or self._is_left_over(new):
            super().on_change(old, new)

    async def reconcile(self, obj: Object) -> None:
        if self._is_left_over(obj):
            await remove(self.client, self.resource, obj)
        if not _is_managed(obj):
            return
        name = obj["metadata"]["name"]
        if self._is_wanted(name):
            await save(self.client, self.resource, obj, {**obj, "spec": local_api_service(name, "")["spec"]})
        else:
            await remove(self.client, self.resource, obj)

    async def forget(self, key: Key) -> None:
        _, name = key
        if self._is_wanted(name):
            await self.client.seed([(self.resource, local_api_service(name, "true"))])

    def _is_left_over(self, api_service: Object) -> bool:
        """Whether it is for a built-in API that only an earlier server had, as another version or with other flags."""
        if labels_of(api_service).get(AUTOMANAGED) != "onstart":
            return False
        version, _, group = api_service["metadata"]["name"].partition(".")
        return not any(each.version == version and each.group == group for each in self.context.release.served)

    def _is_wanted(self, name: str) -> bool:
        version, _, group = name.partition(".")
        return name not in PRIORITIES and self.client.catalog.has_custom_resources(f"{group}/{version}")


def _is_managed(api_service: Object) -> bool:
    return labels_of(api_service).get(AUTOMANAGED) == "true"
