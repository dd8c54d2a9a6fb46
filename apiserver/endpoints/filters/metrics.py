"""Counts and times each request, and notes it in the log and the journal."""

import time

from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.endpoints.metrics import Observer


def with_metrics(handler: Handler, observer: Observer) -> Handler:
    async def handle(request: Request) -> Response:
        started = time.perf_counter()
        observer.in_flight += 1
        try:
            response = await handler(request)
        finally:
            observer.in_flight -= 1
        observer.note(request, response, time.perf_counter() - started)
        return response

    return handle
