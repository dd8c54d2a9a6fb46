"""The API versions in which an object's managers wrote. Each manager's fields have its own version's names."""

from apiserver.meta import Object
from apiserver.patch.layout import Layout, layout_of
from apiserver.registry.calls import Call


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
        return await target.from_stored(objects)
    # A built-in kind converts only in normal form, and by way of the version that is stored.
    objects = [await source.to_stored(source.strategy.decoding.normalise(obj)) for obj in objects]
    return objects if target is target.stored else await target.from_stored(objects)


async def as_read_back(call: Call, obj: Object) -> Object:
    """A built-in kind's version that is not the stored one may gain fields on its way there and back."""
    collection = call.collection
    if call.resource.is_custom or collection.stored is collection:
        return obj
    (result,) = await collection.from_stored([await collection.to_stored(obj)])
    return result
