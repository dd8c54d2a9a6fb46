"""The API versions in which an object's managers wrote. Each manager's fields have its own version's names.

It follows versionconverter.go in apimachinery's managedfields.
"""

from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.patch import ShapeError
from apiserver.patch.layout import Layout, layout_of
from apiserver.patch.typed import check_shape
from apiserver.registry.calls import Call

# The old and the new object, in the version of the call and in each version that has managers.
InEachVersion = dict[str, list[Object]]


def exists(call: Call, api_version: str) -> bool:
    return api_version == call.kind.api_version or api_version in call.collection.known_versions


def layout_in(call: Call, api_version: str) -> Layout:
    if api_version == call.kind.api_version:
        return layout_of(call.kind.schema)
    return layout_of(call.collection.known_versions[api_version].resource.schema)


async def converted(call: Call, objects: list[Object], api_version: str) -> list[Object]:
    """The objects, all of one version, in another. They may be incomplete, and get no defaults. Raises ApiError."""
    if objects[0]["apiVersion"] == api_version:
        return objects
    source = call.collection.known_versions[objects[0]["apiVersion"]]
    target = call.collection.known_versions[api_version]
    if call.resource.is_custom:
        objects = await target.strategy.conversion.unpruned(objects, api_version)
        await check_fit(call, objects, f"failed to convert the object to {api_version}, in which a manager wrote")
        return objects
    # A built-in kind converts only in normal form, and by way of the version that is stored.
    objects = [await source.to_stored(source.strategy.decoding.normalise(obj)) for obj in objects]
    return objects if target is target.stored else await target.from_stored(objects)


async def in_each_version(call: Call, entries: list[Object], old: Object, new: Object) -> InEachVersion:
    """Raises ApiError."""
    versions = {call.kind.api_version: [old, new]}
    for entry in entries:
        if (api_version := entry["apiVersion"]) not in versions and exists(call, api_version):
            versions[api_version] = await converted(call, [old, new], api_version)
    return versions


async def check_fit(call: Call, objects: list[Object], failure: str) -> None:
    """Raises ApiError unless each custom resource fits its version's schema. As upstream it is a 500."""
    for obj in objects:
        try:
            await call.compute(check_shape, layout_in(call, obj["apiVersion"]).schema, obj)
        except ShapeError as error:
            raise ApiError(500, "", f"{failure}: {error}") from None


async def check_stored(call: Call, stored: Object, entries: list[Object]) -> None:
    """Raises ApiError if a definition has changed so that a custom resource's field owners cannot be determined."""
    if call.kind.kind != call.resource.kind:
        return
    for entry in entries:
        # A built-in version that is gone is only forgotten.
        if not exists(call, entry["apiVersion"]):
            raise errors.bad_request(
                f"request to convert CR to an invalid group/version: {entry['apiVersion']}: the manager "
                f"{quote(entry.get('manager', ''))} owns fields in a version that the definition no longer has. "
                "Remove that entry from managedFields. Any other update or patch of the object clears them all"
            )
    await check_fit(call, [stored], "failed to create typed live object")
    # Even the writer's own last version counts, and even if the write would take out what does not fit it.
    for api_version in dict.fromkeys(entry["apiVersion"] for entry in entries):
        await converted(call, [stored], api_version)


async def check_update(call: Call, obj: Object, old: Object | None, entries: list[Object]) -> None:
    """As `check_stored`. It also raises for a value of the wrong type where validation does not look."""
    if old:
        await check_stored(call, old, entries)
    if "status" in call.resource.subresources:
        ignored = (
            obj.keys() - {"apiVersion", "kind", "metadata", "status"} if call.subresource else obj.keys() & {"status"}
        )
        if changed := {name: obj[name] for name in ignored if not old or obj[name] != old.get(name)}:
            await check_fit(call, [{**changed, "apiVersion": obj["apiVersion"]}], "failed to create typed object")


async def as_read_back(call: Call, obj: Object) -> Object:
    """A built-in kind's version that is not the stored one may gain fields on its way there and back."""
    (result,) = await call.collection.from_stored([await call.collection.to_stored(obj)])
    return result
