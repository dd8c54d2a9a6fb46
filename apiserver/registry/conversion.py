"""The part of a strategy that converts between the version that is served and the one that is stored."""

from apiserver.meta import Object


class Conversion:
    """For a kind whose versions differ only in name. Others override the direction in which they differ."""

    async def from_stored(self, objects: list[Object], api_version: str) -> list[Object]:
        """Objects of another version, as this one shows them."""
        return [{**obj, "apiVersion": api_version} for obj in objects]

    async def to_stored(self, obj: Object) -> Object:
        """Runs on every write, and must not change `obj`."""
        return obj
