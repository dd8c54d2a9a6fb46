"""Says why an API is not found, if a real cluster with the same settings would serve it."""

import logging

from apiserver.catalog.release import Release
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.endpoints.warning_headers import warning_headers
from apiserver.meta.errors import ApiError
from apiserver.meta.text import printable

log = logging.getLogger(__name__)
# A client chooses the paths, and must not be able to fill the log.
_MOST_LOGGED = 50


def with_absent_apis(handler: Handler, release: Release) -> Handler:
    if not release.shortfalls:
        return handler
    logged: set[str] = set()

    def explain(request: Request) -> None:
        match request.path.split("/"):
            case ["", "apis", group, version, *_] if request.call is None:
                why = printable(release.why_absent(group, version, request.info.resource))
            case _:
                why = ""
        if not why:
            return
        if why not in logged and len(logged) < _MOST_LOGGED:
            logged.add(why)
            log.warning("a request failed: %s", why)
        # A client that asks discovery first turns the 404 into an error of its own, but shows a warning.
        request.response_headers += warning_headers([why])
        raise ApiError(404, "NotFound", f"the server could not find the requested resource: {why}", {})

    async def handle(request: Request) -> Response:
        try:
            response = await handler(request)
        except ApiError as error:
            if error.code == 404:
                explain(request)
            raise
        if response.status == 404:
            explain(request)
        return response

    return handle
