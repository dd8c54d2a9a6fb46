"""The ControllerRevisions of a StatefulSet or a DaemonSet, which `kubectl rollout history` and `undo` read."""

from typing import Any

from apiserver.client.objects import controlled_by, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.codec import json
from apiserver.controller import Controller
from apiserver.controllers.shared.children import Children
from apiserver.controllers.shared.numbers import short_hash
from apiserver.meta import Object

_REVISIONS = "controllerrevisions.apps"
# On a pod, it names the revision that the pod was made from.
REVISION_LABEL = "controller-revision-hash"
_LONGEST_PREFIX = 223


def template_in(revision: Object) -> Object:
    """The pod template in a ControllerRevision. Empty if it holds something else, since anyone can create one."""
    template = revision.get("data")
    for name in ("spec", "template"):
        template = template.get(name) if isinstance(template, dict) else None
    if not isinstance(template, dict):
        return {}
    return {name: value for name, value in template.items() if name != "$patch"}


def _holds(revision: Object, template: Object) -> bool:
    held = template_in(revision)
    if held == template:
        return True
    # Before 1.34, a template's metadata had a null creationTimestamp. An upgrade must not roll the pods out again.
    is_older = "creationTimestamp" not in template["metadata"] and b'"creationTimestamp":null' in json.encode(held)
    return is_older and bool(_without_null_times(held) == template)


def _without_null_times(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_null_times(item) for item in value]
    if isinstance(value, dict):
        kept = (pair for pair in value.items() if pair != ("creationTimestamp", None))
        return {name: _without_null_times(item) for name, item in kept}
    return value


class History:
    def __init__(self, controller: Controller, hash_label: str) -> None:
        self._client = controller.client
        self._hash_label = hash_label
        self._revisions = Children(controller, _REVISIONS)

    async def revisions(self, owner: Object) -> list[Object]:
        """Oldest first. The last one has the present template: it is made, or renumbered, if need be."""
        claimed = await self._revisions.claim(owner)
        history = sorted(claimed.all.values(), key=lambda each: each["revision"])
        following = history[-1]["revision"] + 1 if history else 1
        template = owner["spec"]["template"]
        same = next((each for each in reversed(history) if _holds(each, template)), None)
        if same is None:
            # A webhook may have changed the revision that was made for this template. It would change another as well.
            made = claimed.all.get(self._revision(owner, following, 0)["metadata"]["name"])
            same = made if made and template_in(made) else None
        if same is None:
            return [*history, await self._create(owner, following)]
        if same is history[-1]:
            return history
        renumbered = await self._client.update(_REVISIONS, {**same, "revision": following})
        return [*(each for each in history if each is not same), renumbered]

    async def trim(self, owner: Object, unused: list[Object]) -> None:
        excess = max(0, len(unused) - owner["spec"]["revisionHistoryLimit"])
        for revision in unused[:excess]:
            await remove(self._client, _REVISIONS, revision)

    def forget(self, key: Key) -> None:
        self._revisions.forget(key)

    async def _create(self, owner: Object, number: int) -> Object:
        collisions = 0
        while True:
            revision = self._revision(owner, number, collisions)
            namespace, name = key_of(revision)
            holder = self._revisions.informer.get(name, namespace)
            if holder is None:
                return await self._client.create(_REVISIONS, revision)
            # An earlier owner's revision of this name is used until it is collected, so the pods' labels stay right.
            if _holds(holder, owner["spec"]["template"]):
                return holder
            collisions += 1

    def _revision(self, owner: Object, number: int, collisions: int) -> Object:
        namespace, name = key_of(owner)
        template = owner["spec"]["template"]
        hash_ = short_hash([owner["kind"], template, *range(collisions)])
        metadata = {
            "namespace": namespace,
            "name": f"{name[:_LONGEST_PREFIX]}-{hash_}",
            "labels": {**labels_of(template), self._hash_label: hash_},
            "annotations": owner["metadata"].get("annotations", {}),
            "ownerReferences": [controlled_by(owner)],
        }
        patch = {"spec": {"template": {"$patch": "replace", **template}}}
        return {"metadata": metadata, "revision": number, "data": json.decode(json.encode_sorted(patch))}
