"""What every controller is, the scheduler and the kubelet among them: informers that fill a queue, and `reconcile`."""

from collections.abc import Hashable
from functools import cached_property

from apiserver.client.events import Recorder
from apiserver.client.objects import controller_of, key_of
from apiserver.client.protocols import Handler, Informer, Key, Unsubscribe
from apiserver.client.workqueue import WorkQueue
from apiserver.context import Context
from apiserver.meta import Object

# How many writes one key may make before the other keys get their turn.
BURST = 100


class Controller:
    """Each key is handled with informers that hold this server's own writes, so no write need be waited for.

    One key should take milliseconds. A controller with more to do makes a burst of writes and queues the key again.
    Each call of the client gives way to other tasks. A long loop that makes no calls calls `give_way` itself.

    While one key is blocked, as by a webhook, other keys are handled. So whatever keys share may change at any `await`.
    """

    # The resource whose objects the keys name. A controller that has none overrides `handle`.
    resource = ""
    # How long changes may pile up between two rounds of its queue, while other work keeps the event loop busy.
    merge_seconds = 0.0
    # The source of its Events, as upstream names it.
    component: str
    field_manager = "kube-controller-manager"

    def __init__(self, context: Context) -> None:
        self.context = context
        self.clock = context.clock
        self.informers = context.informers
        self.client = context.client.acting_as(self.field_manager, self.component)
        self.queue: WorkQueue[Key] = WorkQueue(
            self.component,
            self._sync_and_handle,
            context.clock,
            context.supervisor,
            family_of=self.family_of,
            latency=context.latency,
            merge_seconds=self.merge_seconds,
        )
        self.subscriptions: list[Unsubscribe] = []
        if self.resource:
            self.informer = self.watch(self.resource, self.on_change)

    @cached_property
    def events(self) -> Recorder:
        return Recorder(self.component, self.client, self.clock, self.context.supervisor)

    def watch(self, resource: str, handler: Handler) -> Informer:
        """Subscribes for as long as the controller runs."""
        informer = self.informers.informer(resource)
        self.subscriptions.append(informer.subscribe(handler))
        return informer

    def on_change(self, old: Object | None, new: Object | None) -> None:
        """The handler for the controller's own resource."""
        if obj := new or old:
            self.queue.add(key_of(obj))

    def family_of(self, key: Key) -> Hashable:
        """Keys of one family get only a few of the workers. An object's family is the owner that controls it."""
        namespace, name = key
        obj = self.informer.get(name, namespace) if self.resource else None
        return controller_of(obj).get("uid", key) if obj else key

    async def prepare(self) -> None:
        """Stores what must exist by the time the server is ready."""

    async def reconcile(self, obj: Object) -> None:
        """Takes one object a step towards what it should be. After an error it is tried again."""
        raise NotImplementedError

    async def forget(self, key: Key) -> None:
        """Runs in place of `reconcile` when the object is gone."""

    async def handle(self, key: Key) -> None:
        namespace, name = key
        if obj := self.informer.get(name, namespace):
            await self.reconcile(obj)
        else:
            await self.forget(key)

    def start(self) -> None:
        self.queue.start()

    async def stop(self) -> None:
        for unsubscribe in self.subscriptions:
            unsubscribe()
        await self.queue.stop()
        if "events" in vars(self):
            await self.events.stop()

    async def _sync_and_handle(self, key: Key) -> None:
        await self.informers.sync()
        await self.handle(key)
