"""Makes a pod's ResourceClaims from their templates, and releases claims when their pods are done."""

from apiserver.apis.shared import resource_claims
from apiserver.apis.shared.pod.spec import is_finished
from apiserver.apis.shared.resource_claims import DELETE_PROTECTION, RESOURCE_CLAIMS, by_consumer
from apiserver.client.indexes import by_owner
from apiserver.client.objects import annotation, controlled_by, controller_of, is_deleting, key_of
from apiserver.client.writes import drop_finalizer, remove
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.turns import give_way

_TEMPLATES = "resourceclaimtemplates.resource.k8s.io"
_COMPONENT = "resource_claim"
# On a claim that was made from a template: which entry of its pod it is for.
_POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
_LONGEST_PREFIX = 57


def _by_template(pod: Object) -> list[str]:
    names = (entry.get("resourceClaimTemplateName") for entry in pod["spec"].get("resourceClaims", ()))
    return [f"{pod['metadata']['namespace']}/{name}" for name in names if name]


def _is_done(pod: Object) -> bool:
    """Whether a pod will never use a device again."""
    return is_finished(pod) or (is_deleting(pod) and "nodeName" not in pod["spec"])


class ClaimMaker(Controller):
    resource = "pods"
    component = _COMPONENT

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_template = self.informer.index(_by_template)
        self._by_claim = self.informer.index(resource_claims.by_resource_claim)
        self._templates = self.watch(_TEMPLATES, self._on_template)
        self._claims = self.watch(RESOURCE_CLAIMS, self._on_claim)
        self._owned = self._claims.index(by_owner)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and "resourceClaims" in new["spec"]:
            self.queue.add(key_of(new))

    def _on_template(self, old: Object | None, new: Object | None) -> None:
        if new and not old:
            for key in self._by_template.keys("/".join(key_of(new))):
                self.queue.add(key)

    def _on_claim(self, old: Object | None, new: Object | None) -> None:
        if claim := new or old:
            for key in self._by_claim.keys("/".join(key_of(claim))):
                self.queue.add(key)

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj) or is_finished(obj):
            return
        names = resource_claims.resource_claim_names(obj)
        # An earlier attempt may have made a claim, and then failed to note it in the pod.
        owned = {annotation(claim, _POD_CLAIM_NAME): claim for claim in self._owned.objects(obj["metadata"]["uid"])}
        made = {}
        for entry in obj["spec"].get("resourceClaims", ()):
            await give_way()
            name = names[entry["name"]]
            claim = self._claims.get(name or "", obj["metadata"]["namespace"])
            if claim:
                await self._reserve(claim, obj)
            elif name != "" and "resourceClaimTemplateName" in entry:
                claim = owned.get(entry["name"]) or await self._provide(obj, entry)
                if claim:
                    made[entry["name"]] = claim["metadata"]["name"]
        if made:
            statuses = [each for each in obj["status"].get("resourceClaimStatuses", ()) if each["name"] not in made]
            statuses += [{"name": entry, "resourceClaimName": name} for entry, name in made.items()]
            await self.client.update_status(self.resource, obj, {**obj["status"], "resourceClaimStatuses": statuses})

    async def _reserve(self, claim: Object, pod: Object) -> None:
        """For a pod that was given its node without the scheduler, which otherwise does this."""
        is_due = "nodeName" in pod["spec"] and "allocation" in claim["status"]
        if is_due and not resource_claims.is_reserved_for(claim, pod):
            await self.client.update_status(RESOURCE_CLAIMS, claim, resource_claims.reserved_for(claim["status"], pod))

    async def _provide(self, pod: Object, entry: Object) -> Object | None:
        template_name = entry["resourceClaimTemplateName"]
        template = self._templates.get(template_name, pod["metadata"]["namespace"])
        if template is None:
            self._complain(pod, entry, f'resourceclaimtemplate.resource.k8s.io "{template_name}" not found')
            return None
        try:
            return await self.client.create(RESOURCE_CLAIMS, _from_template(template, pod, entry["name"]))
        except ApiError as error:
            self._complain(pod, entry, error.message)
            raise

    def _complain(self, pod: Object, entry: Object, why: str) -> None:
        self.events.warning(pod, "FailedResourceClaimCreation", f"PodResourceClaim {entry['name']}: {why}")


def _from_template(template: Object, pod: Object, entry_name: str) -> Object:
    namespace, pod_name = key_of(pod)
    given = template["spec"].get("metadata", {})
    metadata = {
        "namespace": namespace,
        "generateName": f"{pod_name}-{entry_name}"[: _LONGEST_PREFIX - 1].rstrip(".-") + "-",
        "labels": given.get("labels", {}),
        "annotations": {**given.get("annotations", {}), _POD_CLAIM_NAME: entry_name},
        "ownerReferences": [controlled_by(pod)],
    }
    return {"metadata": metadata, "spec": template["spec"]["spec"]}


class ClaimReleaser(Controller):
    resource = RESOURCE_CLAIMS
    component = _COMPONENT

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_consumer = self.informer.index(by_consumer)
        self._by_owner = self.informer.index(by_owner)
        self._pods = self.watch("pods", self._on_pod)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        pod = new or old
        if pod and (new is None or _is_done(new)):
            uid = pod["metadata"]["uid"]
            for key in (*self._by_consumer.keys(uid), *self._by_owner.keys(uid)):
                self.queue.add(key)

    async def reconcile(self, obj: Object) -> None:
        reservations = obj["status"].get("reservedFor", [])
        valid = [each for each in reservations if self._still_needs(obj, each)]
        # The finalizer shows that the scheduler allocated the claim. Any other allocation is not ours to undo.
        is_ours = DELETE_PROTECTION in obj["metadata"].get("finalizers", ())
        if is_ours and not valid and (reservations or is_deleting(obj)):
            released = await self.client.update_status(self.resource, obj, {})
            await drop_finalizer(self.client, self.resource, released, DELETE_PROTECTION)
        elif valid != reservations:
            await self.client.update_status(self.resource, obj, {**obj["status"], "reservedFor": valid})
        owner = self._pod(obj, controller_of(obj))
        if not valid and owner and _is_done(owner) and not is_deleting(obj):
            await remove(self.client, self.resource, obj)

    def _still_needs(self, claim: Object, reservation: Object) -> bool:
        if "apiGroup" in reservation or reservation["resource"] != "pods":
            return True
        pod = self._pod(claim, reservation)
        return pod is not None and not _is_done(pod)

    def _pod(self, claim: Object, reference: Object) -> Object | None:
        pod = self._pods.get(reference.get("name", ""), claim["metadata"]["namespace"])
        return pod if pod and pod["metadata"]["uid"] == reference["uid"] else None


CONTROLLERS = (ClaimMaker, ClaimReleaser)
