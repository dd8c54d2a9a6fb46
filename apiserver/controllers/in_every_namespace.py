"""What the controllers that keep one object in every namespace have in common."""

from apiserver.client.objects import is_deleting, key_of
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object


class InEveryNamespace(Controller):
    resource = "namespaces"
    kept_resource: str
    kept_name: str

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._kept = self.informers.metadata_informer(self.kept_resource)
        self.subscriptions.append(self._kept.subscribe(self._on_kept_change))

    def wanted(self, namespace: str) -> Object:
        """In normal form. Its fields beside the metadata are put back if someone changes them."""
        return {"metadata": {"namespace": namespace, "name": self.kept_name}}

    def _on_kept_change(self, old: Object | None, new: Object | None) -> None:
        namespace, name = key_of(new or old or {})
        if name == self.kept_name:
            self.queue.add(("", namespace))

    async def prepare(self) -> None:
        await self.informer.sync()
        names = [namespace["metadata"]["name"] for namespace in self.informer.objects() if not is_deleting(namespace)]
        await self.client.seed((self.kept_resource, self.wanted(name)) for name in names)

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj):
            return
        namespace = obj["metadata"]["name"]
        wanted = self.wanted(namespace)
        content = {name: value for name, value in wanted.items() if name != "metadata"}
        if not self._kept.get(self.kept_name, namespace):
            await self.client.create(self.kept_resource, wanted)
        elif content:
            kept = await self.client.recent(self.kept_resource, self.kept_name, namespace)
            if kept and kept != {**kept, **content}:
                await self.client.update(self.kept_resource, {**kept, **content})
