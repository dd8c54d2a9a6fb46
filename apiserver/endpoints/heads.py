"""What follows from a request's version and headers alone."""

from collections.abc import Mapping
from typing import Any

from aiohttp.http import HttpVersion11
from aiohttp.web_request import BaseRequest
from multidict import CIMultiDict

from apiserver.auth import impersonation


class Head:
    """A client mostly sends the same headers again, so a connection keeps its latest Head for the next request."""

    def __init__(self, http: BaseRequest) -> None:
        # The raw input, to compare the next request's with.
        self.sent = (http.version, http.raw_headers)
        # Names match in any case. As in Go, the first of several values counts.
        self.headers: Mapping[str, str] = http.headers
        if not "".join(self.headers.values()).isascii():
            # aiohttp keeps bytes that are not UTF-8 as surrogates, which nothing could encode.
            self.headers = CIMultiDict(self.as_list())
        self.may_impersonate = impersonation.PREFIX in "".join(self.headers).lower()
        # After an upgrade attempt or under HTTP/1.0, the boundaries of messages are uncertain.
        # So there is no keep-alive.
        self.ends_connection = "upgrade" in self.headers or http.version != HttpVersion11
        self.expects_continue = "expect" in self.headers
        # `negotiate` keeps here the Format that these headers choose from each Offer.
        self.formats: dict[int, Any] = {}

    def as_list(self) -> list[tuple[str, str]]:
        """Each header as it was sent, with its name in lower case."""
        return [(name.decode().lower(), value.decode("utf-8", "replace")) for name, value in self.sent[1]]
