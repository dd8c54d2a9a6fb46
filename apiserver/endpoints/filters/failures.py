"""Answers an exception with a Status."""

from apiserver.endpoints.encoders import failure
from apiserver.endpoints.messages import Handler, Request, Response, json_response
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.meta.text import printable
from apiserver.supervisor import Supervisor


def with_failures(handler: Handler, supervisor: Supervisor) -> Handler:
    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except ApiError as error:
            return failure(request, error)
        except Exception as error:
            supervisor.report(printable(f"{request.method} {request.path}"), error)
            return json_response(errors.internal("see the server's log").status(), 500)

    return handle
