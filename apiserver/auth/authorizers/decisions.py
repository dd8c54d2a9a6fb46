"""What an authorizer says of a request."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User


class Decision(NamedTuple):
    """Neither allowed nor denied means no opinion: the next authorizer is asked."""

    allowed: bool = False
    denied: bool = False
    reason: str = ""
    # Why the authorizer could not decide. A request that is not allowed then gets 500 in place of 403.
    error: str = ""


Authorize = Callable[[User, RequestInfo], Awaitable[Decision]]
