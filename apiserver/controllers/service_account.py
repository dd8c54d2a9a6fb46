"""Keeps a service account named `default` in every namespace."""

from apiserver.cacher.records import Record
from apiserver.controllers.cluster import is_deleting, may_be_deleting, record_key
from apiserver.controllers.controller import Controller
from apiserver.meta import Object
from apiserver.registry.seeding import seed
from apiserver.registry.strategy import Context

_ACCOUNTS, _NAME = "serviceaccounts", "default"


def _account(namespace: str) -> Object:
    return {"metadata": {"namespace": namespace, "name": _NAME}}


class DefaultAccounts(Controller):
    resource = "namespaces"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows[_ACCOUNTS] = self._notice_account

    async def prepare(self) -> None:
        namespaces = [record for record in await self.cluster.records(self.resource) if not may_be_deleting(record)]
        await seed(self.cluster.registry, ((_ACCOUNTS, _account(record_key(record)[1])) for record in namespaces))

    def notice(self, record: Record) -> None:
        self._queue_if_missing(record_key(record)[1])

    def _notice_account(self, record: Record) -> None:
        self._queue_if_missing(record_key(record)[0])

    def _queue_if_missing(self, namespace: str) -> None:
        accounts = self.cluster.registry.find(_ACCOUNTS)
        if accounts.key(namespace, _NAME) not in accounts.cacher.contents.records:
            self.queue(("", namespace))

    async def reconcile(self, obj: Object) -> None:
        namespace = obj["metadata"]["name"]
        if not is_deleting(obj) and not await self.cluster.recent(_ACCOUNTS, _NAME, namespace):
            await self.cluster.create(_ACCOUNTS, _account(namespace))


CONTROLLERS = (DefaultAccounts,)
