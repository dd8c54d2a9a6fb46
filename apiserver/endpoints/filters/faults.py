"""Lets a request meet the faults that a test has injected."""

from functools import partial

from apiserver.endpoints.faults import Injector
from apiserver.endpoints.messages import Handler, Request, Response


def with_faults(handler: Handler, injector: Injector | None) -> Handler:
    if injector is None:
        return handler

    async def handle(request: Request) -> Response:
        if request.call is None:
            return await handler(request)
        answer = partial(handler, request)
        if injector.interceptor:
            answer = partial(injector.interceptor, request, answer)
        return await injector.around(request.call, request.info.verb, answer)

    return handle
