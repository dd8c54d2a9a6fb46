"""Keeps a local APIService for each group version of the custom resources."""

from apiserver.apis.apiregistration.initial import API_SERVICES, AUTOMANAGED, PRIORITIES, local_api_service
from apiserver.client.objects import labels_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove, save
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object

_ALL = ("", "")


class RegistrationController(Controller):
    resource = API_SERVICES
    component = "apiservice-registration"
    field_manager = "kube-apiserver"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.subscriptions.append(self.informers.subscribe_to_resources(lambda: self.queue.add(_ALL)))
        if self._wanted():
            self.queue.add(_ALL)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new is None or _is_managed(new):
            self.queue.add(_ALL)

    async def handle(self, key: Key) -> None:
        wanted = self._wanted()
        for stored in filter(_is_managed, self.informer.objects()):
            name = stored["metadata"]["name"]
            if name in wanted:
                await save(self.client, self.resource, stored, {**stored, "spec": local_api_service(name, "")["spec"]})
            else:
                await remove(self.client, self.resource, stored)
        missing = sorted(name for name in wanted if self.informer.get(name) is None)
        await self.client.seed((self.resource, local_api_service(name, "true")) for name in missing)

    def _wanted(self) -> set[str]:
        return {f"{each.version}.{each.group}" for each in self.client.catalog if each.is_custom} - PRIORITIES.keys()


def _is_managed(api_service: Object) -> bool:
    return labels_of(api_service).get(AUTOMANAGED) == "true"
