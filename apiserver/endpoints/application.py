"""Where a request goes once it has passed the filters: to a resource's verb, or to a page."""

from functools import partial

from apiserver.context import Context
from apiserver.endpoints import rest
from apiserver.endpoints.connect.handler import SUBRESOURCES, Connecter
from apiserver.endpoints.debug import Debug
from apiserver.endpoints.discovery import Discovery
from apiserver.endpoints.faults import Injector
from apiserver.endpoints.filters.chain import with_filters
from apiserver.endpoints.health import Health
from apiserver.endpoints.messages import Handler, Pages, Request, Response, no_such_page
from apiserver.endpoints.metrics import Observer
from apiserver.registry.registry import Registry


def build_handler(
    context: Context,
    registry: Registry,
    connecter: Connecter,
    address: str,
    observer: Observer,
    injector: Injector | None,
) -> Handler:
    async def metrics(request: Request, segments: list[str]) -> Response | None:
        from apiserver.endpoints.exposition import expose

        if segments:
            return None
        # With a thousand custom resources, writing them out takes a good part of a second.
        return await request.turns.in_a_thread(partial(expose, list(observer.metrics(registry))))

    pages: dict[str, Pages] = {
        **Discovery(registry, address).pages(),
        **{name: Health(registry, name).answer for name in ("healthz", "livez", "readyz")},
        "debug": Debug(registry, injector, context.machines).answer,
        "metrics": metrics,
    }

    async def dispatch(request: Request) -> Response:
        if call := request.call:
            if call.subresource in SUBRESOURCES:
                return await connecter.answer(request, call)
            return await rest.HANDLERS[request.info.verb](request, call)
        first, *segments = request.path.strip("/").split("/")
        response = await pages[first](request, segments) if first in pages else None
        return response or no_such_page()

    return with_filters(dispatch, context.config, registry, context.access, observer, injector)
