"""The part of a strategy that converts between the version that is served and the one that is stored."""

from apiserver.meta import Object


class Conversion:
    """For a kind whose versions differ only in name. Others override the direction in which they differ."""

    async def from_stored(self, objects: list[Object], api_version: str) -> list[Object]:
        """Objects of another version, as this one shows them."""
        return [{**obj, "apiVersion": api_version} for obj in objects]

    async def unpruned(self, objects: list[Object], api_version: str) -> list[Object]:
        """As `from_stored`, but a custom resource keeps the fields that this version's schema lacks."""
        return await self.from_stored(objects, api_version)

    async def to_stored(self, obj: Object) -> Object:
        """Runs on every write, and must not change `obj`."""
        return obj
