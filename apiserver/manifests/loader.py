"""Puts documents into a server, in an order that works."""

import logging
from contextlib import suppress

from apiserver.codec import json
from apiserver.manifests import ManifestError
from apiserver.manifests.documents import Document
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.text import printable
from apiserver.meta.users import SYSTEM, TEST, Author
from apiserver.registry import bodies, server_side_apply, writes
from apiserver.registry.calls import Call
from apiserver.registry.client import as_object
from apiserver.registry.registry import Registry

log = logging.getLogger(__name__)
FIELD_MANAGER = "apiserver"
# The kinds that admission looks up are loaded first. Those that could reject other objects are loaded last.
_FIRST = (
    "Namespace CustomResourceDefinition PriorityClass RuntimeClass StorageClass IngressClass ServiceCIDR "
    "ServiceAccount LimitRange Node"
)
_LAST = (
    "IPAddress ResourceQuota ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
    "MutatingWebhookConfiguration ValidatingWebhookConfiguration"
)
_RANKS = {kind: rank for rank, kind in enumerate([*_FIRST.split(), "", *_LAST.split()])}
_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink")


async def load(registry: Registry, documents: list[Document]) -> list[Object]:
    """Returns the objects as stored, in the documents' order. Raises ManifestError."""
    stored = {}
    for index in sorted(range(len(documents)), key=lambda index: _rank(documents[index].obj)):
        origin, obj = documents[index]
        try:
            stored[index] = await put(registry, obj)
        except ApiError as error:
            title = f"{obj['kind']} {obj['metadata'].get('name') or 'without a name'}"
            raise ManifestError(printable(f"{origin} ({title}): {error}")) from error
    return [stored[index] for index in sorted(stored)]


def _rank(obj: Object) -> int:
    return _RANKS.get(obj["kind"], _RANKS[""])


async def put(registry: Registry, obj: Object) -> Object:
    """Applies one object, with its status. One that has a uid comes from a dump, and is restored as it was."""
    resource = registry.catalog.for_kind(obj["apiVersion"], obj["kind"])
    collection = resource and registry.collection(resource.api_version, resource.plural)
    if not resource or not collection:
        raise errors.bad_request(f"no kind {obj['kind']} is served in {obj['apiVersion']}; is its CRD missing?")
    if not resource.is_stored:
        raise errors.bad_request(f"a {resource.kind} is not something that is stored")
    metadata = obj["metadata"]
    namespace = (metadata.get("namespace") or "default") if resource.namespaced else ""
    call = Call(SYSTEM, collection, namespace, metadata.get("name") or "", field_manager=FIELD_MANAGER)
    call.author = Author(TEST, "patch")
    call.field_validation = "Strict"
    current = await _current(call) if metadata.get("uid") and call.name else None
    if metadata.get("uid") and call.name and not current:
        return await _restore(call, obj)
    config = {**obj, "metadata": {name: value for name, value in metadata.items() if name not in _SET_BY_SERVER}}
    if current and current["metadata"].get("uid") != metadata["uid"]:
        # Every cluster has its own `kubernetes` Service and the like. A dump adds only its labels to ours.
        config = {name: config[name] for name in ("apiVersion", "kind", "metadata")}
    if not call.name:
        created = (await writes.create(call, await bodies.read(call, config, []))).decode()
        call.name = created["metadata"]["name"]
        config["metadata"]["name"] = call.name
    else:
        created = await _apply(call, config)
    if not config.get("status") or "status" not in resource.subresources:
        return created
    status = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": {"name": call.name}}
    return await _apply(call.copy_with(subresource="status"), {**status, "status": config["status"]})


async def _current(call: Call) -> Object | None:
    return await call.collection.context.client.get(call.resource.name, call.name, call.namespace)


async def _apply(call: Call, config: Object) -> Object:
    try:
        return as_object((await server_side_apply.apply(call, json.encode(config), force=True))[0])
    except ApiError as error:
        if "field not declared in schema" in error.message:
            # Strict decoding raises a plainer error, which names every unknown field.
            await bodies.read(call, json.deep_copy(config), [])
        raise


async def _restore(call: Call, dumped: Object) -> Object:
    client = call.collection.context.client
    # `kubectl get all` leaves out the namespaces themselves.
    if call.namespace and not await client.get("namespaces", call.namespace):
        with suppress(ApiError):
            await client.create("namespaces", {"metadata": {"name": call.namespace}})
    # A dump from another version of Kubernetes may have unknown fields, and must load all the same.
    call.field_validation = "Warn"
    obj = await bodies.read(call, dumped, [])
    for warning in call.warnings:
        log.warning("dropped from a dump: %s", warning, extra=call.log_fields())
    try:
        return (await writes.restore(call, json.deep_copy(obj))).decode()
    except ApiError as error:
        fields = {cause.get("field") for cause in (error.details or {}).get("causes", ())}
        if call.resource.name != "services" or fields != {"spec.clusterIPs"}:
            raise
    log.warning("its address is not free in --service-cluster-ip-range, so it gets another", extra=call.log_fields())
    obj["spec"] = {name: value for name, value in obj["spec"].items() if not name.startswith("clusterIP")}
    return (await writes.restore(call, obj)).decode()
