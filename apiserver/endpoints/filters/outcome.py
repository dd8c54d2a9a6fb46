"""Gives every request an answer, adds its warnings, and notes it in the metrics, the log and the journal."""

from apiserver.clock import real_monotonic
from apiserver.endpoints.encoders import failure
from apiserver.endpoints.messages import Handler, Request, Response, json_response
from apiserver.endpoints.metrics import Observer
from apiserver.endpoints.warning_headers import warning_headers
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.meta.text import printable
from apiserver.supervisor import Supervisor


def with_outcome(handler: Handler, observer: Observer, supervisor: Supervisor, unseen_warnings: list[str]) -> Handler:
    async def handle(request: Request) -> Response:
        started = real_monotonic()
        observer.in_flight += 1
        try:
            response = await handler(request)
        except ApiError as error:
            response = failure(request, error)
        except Exception as error:
            supervisor.report(printable(f"{request.method} {request.path}"), error)
            response = json_response(errors.internal("see the server's log").status(), 500)
        finally:
            observer.in_flight -= 1
        call = request.call
        if call and (call.warnings or call.resource.warning):
            response.headers += warning_headers([call.resource.warning, *call.warnings])
        # envtest itself asks for this first, with a client that logs warnings.
        if unseen_warnings and request.path == "/api/v1/namespaces/default":
            response.headers += warning_headers(unseen_warnings)
            unseen_warnings.clear()
        observer.note(request, response, real_monotonic() - started)
        return response

    return handle
