"""The /scale of whatever a reference names."""

from apiserver.client.protocols import Client
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError


def scalable_resource(client: Client, reference: Object) -> str:
    """The name of the resource that has the reference's group and kind, in a version with /scale. Raises ApiError."""
    group = reference.get("apiVersion", "").rpartition("/")[0]
    versions = [each for each in client.catalog if each.group == group and each.kind == reference["kind"]]
    if not versions:
        raise ApiError(404, "NotFound", f'no matches for kind "{reference["kind"]}" in group "{group}"')
    for resource in versions:
        if "scale" in resource.subresources:
            return f"{resource.plural}.{resource.version}.{group}".rstrip(".")
    raise errors.bad_request(f"{versions[0].name} does not implement the scale subresource")


async def get_scale(client: Client, reference: Object, namespace: str) -> Object:
    """Raises ApiError."""
    resource = scalable_resource(client, reference)
    scale = await client.get(resource, reference["name"], namespace, "scale")
    if scale is None:
        raise errors.not_found(client.resource(resource), reference["name"])
    return scale
