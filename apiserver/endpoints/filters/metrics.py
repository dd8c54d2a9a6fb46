"""Counts and times each request, and notes it in the log and the journal."""

from apiserver.clock import real_monotonic
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.endpoints.metrics import Observer


def with_metrics(handler: Handler, observer: Observer) -> Handler:
    async def handle(request: Request) -> Response:
        started = real_monotonic()
        observer.in_flight += 1
        try:
            response = await handler(request)
        finally:
            observer.in_flight -= 1
        observer.note(request, response, real_monotonic() - started)
        return response

    return handle
