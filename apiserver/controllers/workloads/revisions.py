"""The ControllerRevisions of a StatefulSet or a DaemonSet, which `kubectl rollout history` and `undo` read."""

from apiserver.codec import json
from apiserver.controllers.cluster import key_of
from apiserver.controllers.workloads.owning import Owning, controlled_by, digest
from apiserver.meta import Object

REVISIONS = "controllerrevisions.apps"
# On a pod, it names the revision that the pod was made from.
HASH = "controller-revision-hash"


def template_in(revision: Object) -> Object:
    template = revision["data"].get("spec", {}).get("template", {})
    return {name: value for name, value in template.items() if name != "$patch"}


class Revising(Owning):
    # The label that holds a revision's hash.
    hash_label: str

    async def history(self, owner: Object) -> list[Object]:
        """Oldest first. The last one has the present template."""
        history = sorted(await self.claim(owner, REVISIONS), key=lambda each: each["revision"])
        template, following = owner["spec"]["template"], history[-1]["revision"] + 1 if history else 1
        wanted = json.encode_sorted(template)
        same = next((each for each in reversed(history) if json.encode_sorted(template_in(each)) == wanted), None)
        if not same:
            return [*history, await self.create_for(owner, REVISIONS, self._revision(owner, following))]
        if same is history[-1]:
            return history
        history.remove(same)
        return [*history, await self.cluster.update(REVISIONS, {**same, "revision": following})]

    async def trim(self, owner: Object, unused: list[Object]) -> None:
        for revision in unused[: max(0, len(unused) - owner["spec"]["revisionHistoryLimit"])]:
            await self.cluster.remove(REVISIONS, revision)

    def _revision(self, owner: Object, number: int) -> Object:
        (namespace, name), template = key_of(owner), owner["spec"]["template"]
        hash_ = digest([self.kind, template])
        metadata = {
            "namespace": namespace,
            "name": f"{name[:223]}-{hash_}",
            "labels": {**template["metadata"].get("labels", {}), self.hash_label: hash_},
            "annotations": owner["metadata"].get("annotations", {}),
            "ownerReferences": [controlled_by(owner)],
        }
        patch = {"spec": {"template": {"$patch": "replace", **template}}}
        return {"metadata": metadata, "revision": number, "data": json.decode(json.encode_sorted(patch))}
