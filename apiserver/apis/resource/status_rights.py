"""The extra permissions for writing a claim's /status. It follows upstream's pkg/registry/resource/utils.go."""

from apiserver.apis.shared.devices import DeviceId
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.problems import Problem, forbidden
from apiserver.meta.requests import RequestInfo
from apiserver.meta.well_known import NODE_NAME_EXTRA


async def lacking_rights(context: Context, attributes: Attributes, claim: Object, old: Object) -> list[Problem]:
    verb = "patch" if attributes.is_patch else "update"
    resource = attributes.resource

    async def may(verb: str, subresource: str, namespace: str = "", name: str = "") -> bool:
        where = {"group": resource.group, "version": resource.version, "namespace": namespace, "name": name}
        info = RequestInfo(verb=verb, path="", resource=resource.plural, subresource=subresource, **where)
        return await context.access.allows(attributes.user, info)

    problems = []
    status, before = claim["status"], old["status"]
    is_bound_anew = any(status.get(name) != before.get(name) for name in ("allocation", "reservedFor"))
    if is_bound_anew and not await may(verb, "binding"):
        needed = f'resource="resourceclaims/binding", verb="{verb}"'
        problems.append(forbidden("status", f"changing status.allocation or status.reservedFor requires {needed}"))
    verbs = [f"arbitrary-node:{verb}"]
    if _is_on_allocated_node(attributes, status):
        verbs.insert(0, f"associated-node:{verb}")
    # Deallocating a claim drops its `status.devices`, and needs no driver's permission.
    for driver in _drivers_that_changed(status, before) if "allocation" in status else ():
        if not any([await may(each, "driver", attributes.namespace, driver) for each in verbs]):
            needed = f'resource="resourceclaims/driver", verb="[{" ".join(verbs)}]" for {driver}'
            problems.append(forbidden("status.devices", f"changing status.devices requires {needed}"))
    return problems


def _drivers_that_changed(status: Object, before: Object) -> list[str]:
    new, old = ({(DeviceId.of(d), d.get("shareID")): d for d in each.get("devices", ())} for each in (status, before))
    return sorted({key[0].driver for key in new.keys() | old.keys() if new.get(key) != old.get(key)})


def _is_on_allocated_node(attributes: Attributes, status: Object) -> bool:
    """Whether the caller is a service account whose token is bound to the one node that the allocation names."""
    user = attributes.user
    nodes = user.extra.get(NODE_NAME_EXTRA, [])
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": nodes}]}
    is_account = user.name.startswith("system:serviceaccount:")
    return is_account and len(nodes) == 1 and at(status, "allocation", "nodeSelector", "nodeSelectorTerms") == [term]
