"""Answers an exception with a Status."""

import logging

from apiserver.endpoints.encoders import failure
from apiserver.endpoints.messages import Handler, Request, Response, json_response
from apiserver.meta import errors
from apiserver.meta.errors import ApiError

log = logging.getLogger(__name__)


def with_failures(handler: Handler) -> Handler:
    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except ApiError as error:
            return failure(request, error)
        except Exception:
            info = request.info
            fields = {"resource": info.resource, "namespace": info.namespace, "object": info.name}
            log.exception("%s failed", request.method, extra=fields)
            return json_response(errors.internal("see the server's log").status(), 500)

    return handle
