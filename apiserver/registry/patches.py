"""PATCH: each type of patch as a transform for the write pipeline."""

from typing import Any

from apiserver.cacher.records import Record
from apiserver.codec import DecodeError, json
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import invalid
from apiserver.patch import PatchError, TooCostlyError
from apiserver.patch.json_patch import MOST_OPERATIONS, json_patch
from apiserver.patch.merge import merge_patch
from apiserver.patch.strategic import strategic_patch
from apiserver.registry import bodies, server_side_apply, writes
from apiserver.registry.calls import Call

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"


def patch_types(call: Call) -> tuple[str, ...]:
    if call.resource.is_custom:
        return (JSON_PATCH, MERGE_PATCH, APPLY_PATCH)
    return (JSON_PATCH, MERGE_PATCH, APPLY_PATCH, STRATEGIC_PATCH)


async def patch(call: Call, patch_type: str, body: bytes, *, force: bool = False) -> tuple[Record | Object, bool]:
    """Returns the result, and whether it was created."""
    call.is_patch = True
    call.weigh(len(body))
    if patch_type == APPLY_PATCH:
        return await server_side_apply.apply(call, body, force=force)
    repeated: list[str] = []
    changes = await call.compute(_decode, patch_type, body, repeated)
    if call.is_large:
        await call.compute(bodies.check_size, changes)
    if patch_type == JSON_PATCH and any(operation.get("op") == "copy" for operation in changes):
        call.is_large = True  # Copies of copies can make a large object of a small one.

    async def transform(old: Object | None) -> Object:
        assert old is not None
        return await call.compute(_accepted, call, patch_type, changes, repeated, old)

    return await writes.update(call, transform)


def _accepted(call: Call, patch_type: str, changes: Any, repeated: list[str], old: Object) -> Object:
    # A JSON patch can read any field, and a directive can remove any. Other patches reach only those that they name.
    is_local = patch_type != JSON_PATCH and not any(name.startswith("$") for name in changes)
    current = bodies.without_managers(old) if is_local else json.deep_copy(old)
    settled = bodies.set_aside(current, changes) if is_local else None
    obj = bodies.accept(call, _patched(call, patch_type, current, changes), repeated, _refuse_result, settled)
    bodies.place(call, obj)
    return obj


def _decode(patch_type: str, body: bytes, repeated: list[str]) -> Any:
    try:
        changes = json.decode(body, repeated)
    except DecodeError as error:
        raise errors.bad_request(f"error decoding patch: {error}") from None
    if patch_type != JSON_PATCH:
        if type(changes) is not dict:
            raise errors.bad_request("error decoding patch: it must be an object")
    elif type(changes) is not list or any(type(operation) is not dict for operation in changes):
        raise errors.bad_request("error decoding patch: it must be a list of operations")
    elif len(changes) > MOST_OPERATIONS:
        raise errors.too_large(f"a JSON patch may have at most {MOST_OPERATIONS} operations, not {len(changes)}")
    return changes


def _patched(call: Call, patch_type: str, current: Object, changes: Any) -> Any:
    try:
        if patch_type == JSON_PATCH:
            return json_patch(current, changes)
        if patch_type == STRATEGIC_PATCH:
            patched = strategic_patch(current, changes, call.kind.schema)
            # Upstream reads the result as the path's kind, whatever it says. Ansible patches /scale with the parent.
            return {**patched, "apiVersion": call.kind.api_version, "kind": call.kind.kind}
        return merge_patch(current, changes)
    except TooCostlyError as error:
        raise errors.too_large(f"the patch is too costly: {error}") from None
    except PatchError as error:
        if patch_type == JSON_PATCH:
            raise ApiError(
                422, "Invalid", f"the server rejected our request due to an error in our request: {error}", {}
            ) from None
        raise errors.bad_request(str(error)) from None


def _refuse_result(why: str) -> ApiError:
    return errors.invalid("", "", "", [invalid("patch", "", why)])
