"""A request and its response."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from urllib.parse import unquote_to_bytes

import msgspec

from apiserver.codec import json
from apiserver.meta import Object, errors
from apiserver.meta.problems import quote

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
_MOST_PARAMETERS = 1000


def _parameters(query: str) -> list[tuple[str, str]]:
    """As urllib's parse_qsl reads them, in a third of its time."""
    parts = query.replace("+", " ").split("&", _MOST_PARAMETERS)
    if len(parts) > _MOST_PARAMETERS:
        raise errors.bad_request(f"a query may have at most {_MOST_PARAMETERS} parameters")
    pairs = (part.partition("=") for part in parts if part)
    return [(_unquoted(name), _unquoted(value)) for name, _, value in pairs]


def _unquoted(text: str) -> str:
    return unquote_to_bytes(text).decode(errors="replace") if "%" in text else text


class Request:
    __slots__ = (
        "body",
        "header_list",
        "headers",
        "is_routed",
        "method",
        "parameters",
        "path",
        "query",
        "target",
        "transport",
    )

    def __init__(
        self,
        method: str,
        target: str,
        header_list: list[tuple[str, str]],
        body: bytes,
        transport: asyncio.BaseTransport,
    ) -> None:
        """Header names come in lower case. Raises ApiError for a query that has too many parts."""
        self.method, self.header_list, self.body, self.transport = method, header_list, body, transport
        self.target, self.headers = target, dict(header_list)
        # Set once the path is known to lead to a resource that is served.
        self.is_routed = False
        path, _, query = target.partition("?")
        self.path = _unquoted(path)
        self.parameters = _parameters(query) if query else []
        # As in Go, the first of several values counts.
        self.query = dict(reversed(self.parameters))

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.parameters if key == name]

    def flag(self, name: str) -> bool | None:
        """As in Go, any value is true but for `0` and `false`."""
        return self.query[name].lower() not in ("0", "false") if name in self.query else None

    def integer(self, name: str) -> int | None:
        if name not in self.query:
            return None
        text = self.query[name]
        digits = text[1:] if text.startswith(("-", "+")) else text
        if not (digits.isascii() and digits.isdigit() and len(digits) < 20 and int(digits) < 2**63):
            raise errors.bad_request(f"the parameter {name} must be an integer, not {quote(text)}")
        return int(text)

    def peer_certificate(self) -> Object | None:
        certificate: Object | None = self.transport.get_extra_info("peercert")
        return certificate


class Response(msgspec.Struct):
    status: int
    body: bytes = b""
    content_type: str = JSON
    headers: list[tuple[str, str]] = []
    # Sent in place of `body`, a chunk at a time, each when the client has taken the one before.
    chunks: AsyncGenerator[bytes] | None = None
    # The message of the Status that it carries, if it is a failure.
    refusal: str = ""


# Answers the paths under one first segment, given the segments that follow. None means that there is no such page.
Pages = Callable[[Request, list[str]], Awaitable[Response | None]]


def json_response(value: object, status: int = 200) -> Response:
    return Response(status, json.encode(value) + b"\n")


def text_response(text: str, status: int = 200) -> Response:
    return Response(status, text.encode(), TEXT, [("X-Content-Type-Options", "nosniff")])
