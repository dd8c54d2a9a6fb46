"""Applies the faults that a test has injected to each request."""

from collections.abc import Awaitable
from functools import partial

from apiserver.endpoints.faults import Injector
from apiserver.endpoints.messages import Handler, Request, Response


def with_faults(handler: Handler, injector: Injector | None) -> Handler:
    if injector is None:
        return handler

    def handle(request: Request) -> Awaitable[Response]:
        if request.call is None:
            return handler(request)
        answer = partial(handler, request)
        if injector.interceptor:
            answer = partial(injector.interceptor, request, answer)
        return injector.around(request.call, request.info.verb, answer)

    return handle
