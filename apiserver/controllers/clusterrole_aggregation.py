"""Gives a ClusterRole that has an aggregation rule the rules of the roles that it selects."""

from apiserver.client.indexes import by_label, selected
from apiserver.client.objects import key_of, labels_of
from apiserver.codec import json
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.selectors import LabelSelector, from_object, matches_labels
from apiserver.turns import give_way

_AGGREGATES = "aggregates"


def _selectors(role: Object) -> list[LabelSelector]:
    return [from_object(selector) for selector in role["aggregationRule"].get("clusterRoleSelectors", ())]


def _by_aggregation(role: Object) -> list[str]:
    return [_AGGREGATES] if "aggregationRule" in role else []


class ClusterRoleAggregation(Controller):
    resource = "clusterroles.rbac.authorization.k8s.io"
    component = "clusterrole-aggregation-controller"
    field_manager = "clusterrole-aggregation-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._index = self.informer.index(_by_aggregation)
        self.informer.index(by_label)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and "aggregationRule" in new:
            self.queue.add(key_of(new))
        for aggregate in self._index.objects(_AGGREGATES):
            if any(
                matches_labels(each, labels_of(role)) for each in _selectors(aggregate) for role in (old, new) if role
            ):
                self.queue.add(key_of(aggregate))

    async def reconcile(self, obj: Object) -> None:
        if "aggregationRule" not in obj:
            return
        roles: dict[str, Object] = {}
        for selector in dict.fromkeys(_selectors(obj)):
            await give_way()
            for role in sorted(selected(self.informer, "", selector), key=key_of):
                roles[role["metadata"]["name"]] = role
        roles.pop(obj["metadata"]["name"], None)
        rules: dict[bytes, Object] = {}
        for role in roles.values():
            await give_way()
            rules.update((json.encode_sorted(rule), rule) for rule in role["rules"] or ())
        # The order is ignored, or roles that select each other would reorder their rules for ever.
        if rules.keys() != set(map(json.encode_sorted, obj["rules"] or ())):
            await self.client.update(self.resource, {**obj, "rules": list(rules.values())})


CONTROLLERS = (ClusterRoleAggregation,)
