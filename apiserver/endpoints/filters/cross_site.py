"""Keeps web pages out of a server without authentication. One could reach it directly, or by rebinding a DNS name."""

from collections.abc import Awaitable
from urllib.parse import urlsplit

from apiserver.config import Config
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta.errors import ApiError

_REFUSAL = "--plain-http takes requests only with a loopback Host and no foreign Origin"


def with_cross_site_check(handler: Handler, config: Config) -> Handler:
    if not config.plain_http:
        return handler
    local_names = {"localhost", "127.0.0.1", "::1", config.host}

    def handle(request: Request) -> Awaitable[Response]:
        host = request.headers.get("host", "localhost")
        own_origin = f"http://{host}"
        if _name_in(host) not in local_names or request.headers.get("origin", own_origin) != own_origin:
            raise ApiError(403, "Forbidden", _REFUSAL)
        return handler(request)

    return handle


def _name_in(host: str) -> str | None:
    try:
        return None if "@" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None
