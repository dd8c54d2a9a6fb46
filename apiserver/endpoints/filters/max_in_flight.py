"""Without priority and fairness: one limit on reads in flight and one on writes, past which the answer is 429."""

from collections.abc import Awaitable

from apiserver.config import Config
from apiserver.endpoints.connect.handler import SUBRESOURCES
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta import errors
from apiserver.meta.users import MASTERS


def with_max_in_flight(handler: Handler, config: Config) -> Handler:
    if config.enable_priority_and_fairness:
        return handler
    # A limit of 0 means no limit.
    limits = {"reads": config.max_requests_inflight, "writes": config.max_mutating_requests_inflight}
    in_flight = dict.fromkeys(limits, 0)

    def handle(request: Request) -> Awaitable[Response]:
        if request.info.subresource in SUBRESOURCES or request.info.verb == "watch":
            return handler(request)
        sort = "reads" if request.info.verb in ("get", "list") else "writes"
        if 0 < limits[sort] <= in_flight[sort] and MASTERS not in request.user.groups:
            raise errors.throttled()

        def leave(response: Response) -> None:
            in_flight[sort] -= 1

        in_flight[sort] += 1
        request.when_answered.append(leave)
        return handler(request)

    return handle
