"""Gives a ClusterRole that has an aggregation rule the rules of the roles that it selects."""

from apiserver.cacher.records import Record
from apiserver.codec import json
from apiserver.controllers.cluster import Key
from apiserver.controllers.controller import Controller
from apiserver.meta import Object
from apiserver.meta.selectors import from_object


class RoleAggregation(Controller):
    resource = "clusterroles.rbac.authorization.k8s.io"
    field_manager = "clusterrole-aggregation-controller"

    def notice(self, record: Record) -> None:
        """One key stands for all roles, since any change may concern any aggregate."""
        self.queue(("", ""))

    def catch_up(self) -> None:
        self.queue(("", ""))

    async def handle(self, key: Key) -> None:
        for record in await self.cluster.records(self.resource):
            if b'"aggregationRule":{' in record.value:
                await self.reconcile(record.decode())

    async def reconcile(self, obj: Object) -> None:
        rules: dict[bytes, Object] = {}
        for selector in obj.get("aggregationRule", {}).get("clusterRoleSelectors", ()):
            for role in await self.cluster.objects(self.resource, labels=from_object(selector)):
                if role["metadata"]["name"] != obj["metadata"]["name"]:
                    rules.update((json.encode_sorted(rule), rule) for rule in role["rules"] or ())
        # The order counts for nothing, and roles that select each other would reorder their rules for ever.
        if "aggregationRule" in obj and rules.keys() != set(map(json.encode_sorted, obj["rules"] or ())):
            await self.cluster.update(self.resource, {**obj, "rules": list(rules.values())})


CONTROLLERS = (RoleAggregation,)
