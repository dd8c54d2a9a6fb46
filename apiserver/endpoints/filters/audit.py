"""Records a request in the audit log, at each stage that the policy wants."""

from asyncio import CancelledError

from apiserver.audit.auditor import Auditor
from apiserver.audit.events import Event
from apiserver.cacher.records import Record
from apiserver.endpoints.connect.handler import SUBRESOURCES
from apiserver.endpoints.encoders import failure
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta.errors import ApiError
from apiserver.turns import in_a_thread

# Up to this size, a request's objects are encoded on the event loop.
_SMALL_BYTES = 32 * 1024


def with_audit(handler: Handler, auditor: Auditor | None) -> Handler:
    if auditor is None:
        return handler

    async def handle(request: Request) -> Response:
        event = auditor.begin(request)
        if event is None:
            return await handler(request)
        auditor.write(event, "RequestReceived")
        try:
            response = await handler(request)
        except ApiError as error:
            response = failure(request, error)
        except CancelledError:
            # The client has left its queue, or the server stops.
            event.note_status(504)
            auditor.write(event, "ResponseComplete")
            raise
        except Exception:
            event.note_status(500)
            auditor.write(event, "Panic")
            raise
        await _note_response(request, event, response)
        if request.info.verb == "watch" or request.info.subresource in SUBRESOURCES:
            auditor.write(event, "ResponseStarted")
        if response.chunks or response.upgrade:
            request.when_answered.append(lambda _: auditor.write(event, "ResponseComplete"))
        else:
            # Before the answer is sent, so that a client that has it finds its event in the log.
            auditor.write(event, "ResponseComplete")
        return response

    return handle


def with_failed_authentication_audit(handler: Handler, auditor: Auditor | None) -> Handler:
    """A request that is refused before its sender is known has only the one stage."""
    if auditor is None:
        return handler

    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except ApiError as error:
            event = None if request.user.name else auditor.begin(request)
            if event is None:
                raise
            response = failure(request, error)
            await _note_response(request, event, response)
            auditor.write(event, "ResponseStarted")
            return response

    return handle


async def _note_response(request: Request, event: Event, response: Response) -> None:
    event.note_status(response.status)
    if event.rule.level == "Metadata":
        return
    answer = event.notes.answer
    size = len(request.body) + (len(answer.value) if isinstance(answer, Record) else 0)
    if event.notes.items or size > _SMALL_BYTES:
        await in_a_thread(event.encode_objects)
    else:
        event.encode_objects()
