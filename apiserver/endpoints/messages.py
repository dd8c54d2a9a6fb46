"""A request and its response."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Container, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import msgspec
from aiohttp.web_request import BaseRequest

from apiserver.audit.requests import AuditNotes
from apiserver.auth.client_certificates import ClientCertificate
from apiserver.codec import json
from apiserver.endpoints.heads import Head
from apiserver.endpoints.protocol import HttpProtocol
from apiserver.endpoints.upgrades import Upgrade
from apiserver.meta import errors
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User
from apiserver.registry.calls import Call

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
MOST_PARAMETERS = 1000
_LONGEST_AGENT = 100
TOKEN_SUBPROTOCOL = "base64url.bearer.authorization.k8s.io."
_UNREAD: Any = None


class Response(msgspec.Struct):
    """A body, a stream or an upgrade."""

    status: int
    body: bytes = b""
    content_type: str = JSON
    headers: list[tuple[str, str]] = []
    # A body that is too long to make at once. Each piece is made when the client has taken the one before.
    pieces: Iterator[bytes] | None = None
    # Whether a piece may take too long to be made on the event loop.
    needs_thread: bool = False
    # A stream. Each chunk is asked for when the client has taken the one before. Cancelled if the client leaves.
    chunks: AsyncGenerator[bytes] | None = None
    # An upgrade, which has the connection until it returns. Until it has accepted, it may still raise ApiError.
    upgrade: Callable[[Upgrade], Awaitable[None]] | None = None
    # The message of the Status that it carries, if it is a failure.
    refusal: str = ""


class Request(msgspec.Struct, eq=False):
    """What the client sent, and what the filters have found out about it. `read_request` makes one."""

    http: BaseRequest
    connection: HttpProtocol
    client_certificate: ClientCertificate | None
    method: str
    path: str
    head: Head
    # Names match in any case. As in Go, the first of several values counts, here and in `query`.
    headers: Mapping[str, str]
    parameters: Sequence[tuple[str, str]] = ()
    query: dict[str, str] = {}
    # Set by the filter `request_info`. A list's `info.name` may come from its field selector; `path_name` never does.
    info: RequestInfo = _UNREAD
    path_name: str = ""
    # Set by the filters `authentication` and `impersonation`. Until then it has no name.
    user: User = User("")
    # Set by the filter `authentication`: the headers by which front proxies name their users here.
    identity_headers: Container[str] = ()
    # Set by the filter `audit`, if the request is recorded.
    audit: AuditNotes | None = None
    # Set by the filter `routing`, if the path leads to a resource that is served here.
    call: Call | None = None
    # Set by the filter `body`, or by `read_body`.
    body: bytes = b""
    # Sent with the response, whichever filter or handler gives it.
    response_headers: list[tuple[str, str]] = []
    # Each is called with the response once that has ended, however it ended.
    when_answered: list[Callable[[Response], None]] = []

    @property
    def target(self) -> str:
        """The path and the query, as they were sent."""
        return self.http.rel_url.raw_path_qs

    @property
    def agent(self) -> str:
        """The product in the User-Agent, such as "kubectl", and what client-go's `AddUserAgent` has added."""
        header = self.headers.get("user-agent", "")
        added = header.partition(") kubernetes/")[2].partition("/")[2]
        return "/".join(filter(None, [header.partition("/")[0], added]))[:_LONGEST_AGENT]

    @property
    def remote_address(self) -> str | None:
        return self.http.remote

    @property
    def header_list(self) -> list[tuple[str, str]]:
        return self.head.as_list()

    async def read_body(self) -> bytes:
        """Only for a caller who is authorized, or anybody could fill the server's memory. Raises 408 or 413."""
        if self.http.can_read_body:
            self.body = await self.connection.read_body(self.http)
        return self.body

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

    @property
    def upgrade_to(self) -> str:
        """The protocol that the client wants to switch to, in lower case, or ""."""
        if "upgrade" not in self.headers.get("connection", "").lower():
            return ""
        return self.headers.get("upgrade", "").lower()

    @property
    def subprotocols(self) -> list[str]:
        """Those that a WebSocket's client offers, but for the one that holds its token."""
        return [each for each in self.tokens("sec-websocket-protocol") if not each.startswith(TOKEN_SUBPROTOCOL)]

    @property
    def encoded_bearer_tokens(self) -> list[str]:
        """A browser cannot set a WebSocket's headers, so it offers its token as a subprotocol, beside a real one."""
        offers = self.tokens("sec-websocket-protocol") if self.upgrade_to == "websocket" else []
        return [each.removeprefix(TOKEN_SUBPROTOCOL) for each in offers if each.startswith(TOKEN_SUBPROTOCOL)]

    def tokens(self, header: str) -> list[str]:
        """The items of a header that is a list, whether it comes once with commas or several times."""
        items = ",".join(value for name, value in self.header_list if name == header).split(",")
        return [item.strip() for item in items if item]


# Answers a request, or raises ApiError, which it may do before it is awaited.
Handler = Callable[[Request], Awaitable[Response]]
# Answers the paths under one first segment, given the segments that follow. None means that there is no such page.
Pages = Callable[[Request, list[str]], Awaitable[Response | None]]


def read_request(http: BaseRequest, connection: HttpProtocol) -> Request:
    """Raises ApiError for a query that has too many parameters."""
    head = connection.head
    if head is None or head.sent != (http.version, http.raw_headers):
        head = connection.head = Head(http)
    request = Request(http, connection, connection.client_certificate, http.method, http.raw_path, head, head.headers)
    target = request.path
    if "?" in target or "%" in target or "#" in target or target[0] != "/":
        url = http.rel_url
        request.path = unquote(url.raw_path)
        if url.raw_query_string.count("&") >= MOST_PARAMETERS:
            raise errors.bad_request(f"a query may have at most {MOST_PARAMETERS} parameters")
        request.parameters = list(url.query.items())
        request.query = dict(reversed(request.parameters))
    return request


def json_response(value: object, status: int = 200) -> Response:
    return Response(status, json.encode(value) + b"\n")


def text_response(text: str, status: int = 200) -> Response:
    return Response(status, text.encode(), TEXT, [("X-Content-Type-Options", "nosniff")])


def no_such_page() -> Response:
    return text_response("404 page not found\n", 404)
