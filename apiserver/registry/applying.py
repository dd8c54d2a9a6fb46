"""Server-side apply as a transform for the write pipeline."""

from dataclasses import replace
from typing import Any

from apiserver.cacher.records import Record
from apiserver.codec import DecodeError, json
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.errors import ApiError
from apiserver.patch import PatchError
from apiserver.patch.merge import merge_patch
from apiserver.registry import bodies, ownership, writing
from apiserver.registry.calls import Call
from apiserver.registry.subresources import Projection


async def apply(call: Call, body: bytes, *, force: bool) -> tuple[Record | Object, bool]:
    """Returns the result, and whether it was created."""
    repeated: list[str] = []
    config = _checked(call, _decode(body, repeated))
    handler = call.collection.handler(call.subresource) if call.subresource else None

    def applied(configuration: Object, live: Object | None) -> Object:
        try:
            return ownership.apply_configuration(call, configuration, live, force=force)
        except PatchError as error:
            raise _refuse(str(error)) from None

    def transform(live: Object | None) -> Object:
        if live is None and (uid := config["metadata"].get("uid")):
            why = f"uid mismatch: the provided object specified uid {uid}, and no existing object was found"
            raise errors.conflict(call.resource, call.name, why)
        merged = dict(merge_patch(live, config) if isinstance(handler, Projection) else applied(config, live))
        touched = {*config, *(name for name, value in merged.items() if not live or value is not live.get(name))}
        settled = bodies.set_aside(merged, touched)
        obj = bodies.accept(call, json.deep_copy(merged), repeated, _refuse, settled)
        bodies.place(call, obj)
        return obj

    def record_owner(_: Call, obj: Object, old: Object | None) -> None:
        """`transform` has done this, but for a projection, whose field is owned in its parent."""
        if isinstance(handler, Projection) and at(config, "spec", "replicas") is not None:
            part: Any = at(obj, *handler.owned_path) or 0
            for name in reversed(handler.owned_path):
                part = {name: part}
            obj["metadata"]["managedFields"] = applied({**part, "metadata": {}}, old)["metadata"]["managedFields"]

    return await writing.update(call, transform, may_create=True, record_owner=record_owner, force=force)


def _decode(body: bytes, repeated: list[str]) -> Any:
    try:
        if body.startswith(b'{"'):
            try:
                return json.decode(body, repeated)
            except DecodeError:
                repeated.clear()  # It may still be YAML's flow style.
        from apiserver.codec import yaml

        return yaml.decode(body, repeated)
    except DecodeError as error:
        raise errors.bad_request(f"error decoding YAML: {error}") from None


def _checked(call: Call, config: Any) -> Object:
    kind = call.kind
    if type(config) is not dict or (config.get("apiVersion"), config.get("kind")) != (kind.api_version, kind.kind):
        raise _refuse(f"it must be an object with apiVersion {kind.api_version} and kind {kind.kind}")
    # A field that the schema lacks can have no owner, so it is refused whatever fieldValidation says.
    bodies.normalised(replace(call, field_validation="Strict"), config, [], _refuse)
    config["metadata"] = config.get("metadata") or {}
    if config["metadata"].get("managedFields") is not None:
        raise errors.bad_request("metadata.managedFields must be nil")
    return config


def _refuse(why: str) -> ApiError:
    return errors.bad_request(f"the configuration cannot be applied: {why}")
