"""Puts the API's handler together. Once a request has passed the filters, it goes to a resource's verb or to a page."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from apiserver.aggregation.aggregator import Aggregator
from apiserver.aggregation.availability import AvailabilityController
from apiserver.aggregation.registration import RegistrationController
from apiserver.audit.auditor import auditing
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.endpoints import rest
from apiserver.endpoints.connect.handler import SUBRESOURCES, Connecter
from apiserver.endpoints.debug import Debug
from apiserver.endpoints.discovery import Discovery
from apiserver.endpoints.faults import Injector
from apiserver.endpoints.filters.chain import with_filters
from apiserver.endpoints.health import Health
from apiserver.endpoints.messages import Handler, Pages, Request, Response, no_such_page
from apiserver.endpoints.metrics import Observer
from apiserver.endpoints.openid import OpenId
from apiserver.endpoints.parts import Parts
from apiserver.flowcontrol import controllers as flow_controllers
from apiserver.flowcontrol.dispatcher import FlowControl
from apiserver.metrics import Sample
from apiserver.registry.registry import Registry
from apiserver.turns import in_a_thread


@asynccontextmanager
async def application(
    context: Context,
    registry: Registry,
    connecter: Connecter,
    address: str,
    observer: Observer,
    injector: Injector | None,
) -> AsyncIterator[Handler]:
    """The controllers that it runs belong to the API server itself, so `--controllers` has no say in them."""
    config = context.config
    async with AsyncExitStack() as stack:
        parts = Parts(
            config=config,
            address=address,
            registry=registry,
            access=context.access,
            aggregator=Aggregator(context),
            observer=observer,
            auditor=stack.enter_context(auditing(config, context.clock)),
            injector=injector,
            journal=context.journal,
            flow_control=FlowControl(context) if config.enable_priority_and_fairness else None,
        )
        controllers: list[Controller] = [AvailabilityController(context, parts.aggregator)]
        if not config.read_only:
            controllers += [make(context) for make in (RegistrationController, *flow_controllers.CONTROLLERS)]
        for controller in controllers:
            await controller.prepare()
            controller.start()
            stack.push_async_callback(controller.stop)
        yield with_filters(_dispatcher(context, parts, connecter), parts)


def _dispatcher(context: Context, parts: Parts, connecter: Connecter) -> Handler:
    pages: dict[str, Pages] = {
        **Discovery(parts.registry, parts.aggregator, parts.address).pages(),
        **{name: Health(parts.registry, name).answer for name in ("healthz", "livez", "readyz")},
        **OpenId(context.access.tokens, parts.address).pages(),
        "debug": Debug(parts.registry, parts.injector, context).answer,
        "metrics": partial(_metrics, parts),
    }

    def dispatch(request: Request) -> Awaitable[Response]:
        call = request.call
        if call is None:
            return page(request)
        if call.subresource in SUBRESOURCES:
            return connecter.answer(request, call)
        return rest.HANDLERS[request.info.verb](request, call)

    async def page(request: Request) -> Response:
        first, *segments = request.path.strip("/").split("/")
        response = await pages[first](request, segments) if first in pages else None
        return response or no_such_page()

    return dispatch


async def _metrics(parts: Parts, request: Request, segments: list[str]) -> Response | None:
    from apiserver.endpoints.exposition import expose

    if segments:
        return None
    failures = Sample(
        "apiserver_background_failures_total",
        "Unexpected exceptions in controllers, the scheduler, the kubelet and other background work.",
        {},
        parts.registry.feed.supervisor.failure_count,
    )
    metrics = [*parts.observer.metrics(parts.registry), *parts.aggregator.metrics(), failures]
    if parts.flow_control:
        metrics += parts.flow_control.metrics()
    if parts.auditor:
        metrics += parts.auditor.metrics()
    # With a thousand custom resources, writing them out takes a good part of a second.
    return await in_a_thread(partial(expose, metrics))
