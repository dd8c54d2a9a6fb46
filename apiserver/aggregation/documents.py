"""The server's own requests to an extension server."""

from contextlib import closing

from apiserver.aggregation.extensions import identity_headers
from apiserver.meta import errors
from apiserver.meta.users import User
from apiserver.streams.backend import Backend

_LARGEST_DOCUMENT = 3 * 1024 * 1024


async def fetch_document(backend: Backend, path: str, user: User) -> bytes:
    """Raises ApiError or OSError."""
    headers = [("Accept", "application/json"), *identity_headers(user)]
    with closing(await backend.request("GET", path, headers)) as answer:
        if not 200 <= answer.status < 300:
            raise errors.unavailable(f"bad status from {path}: {answer.status}")
        body = bytearray()
        async for chunk in answer.chunks():
            body += chunk
            if len(body) > _LARGEST_DOCUMENT:
                raise errors.unavailable(f"{path} is over {_LARGEST_DOCUMENT} bytes")
        return bytes(body)
