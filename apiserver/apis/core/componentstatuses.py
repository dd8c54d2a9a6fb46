"""ComponentStatuses. Only the store is probed: this server does not know where a scheduler or a manager runs."""

from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import NAME, Column, Table

_UNPROBED = {"status": "Unknown", "message": "this server does not probe other programs"}
_WORDS = {"True": "Healthy", "False": "Unhealthy", "Unknown": "Unknown"}


class ComponentStatuses(Strategy):
    table = Table(
        NAME,
        Column("Status", lambda obj, _: _WORDS[obj["conditions"][0]["status"]]),
        Column("Message", lambda obj, _: obj["conditions"][0]["message"]),
        Column("Error", lambda obj, _: obj["conditions"][0].get("error", "")),
    )

    async def computed(self, namespace: str, name: str) -> list[Object]:
        health = {"controller-manager": _UNPROBED, "etcd-0": await self._store_health(), "scheduler": _UNPROBED}
        kind = {"apiVersion": self.resource.api_version, "kind": self.resource.kind}
        return [
            {**kind, "metadata": {"name": component}, "conditions": [{"type": "Healthy", **found}]}
            for component, found in health.items()
        ]

    async def _store_health(self) -> Object:
        try:
            await self.context.client.get("namespaces", "default")
        except ApiError as error:
            return {"status": "False", "message": str(error)}
        return {"status": "True", "message": "ok"}


STRATEGY = ComponentStatuses
