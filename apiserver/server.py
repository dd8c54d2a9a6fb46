"""The only wiring: how a server's parts are put together, and the order in which they start and stop."""

import asyncio
import ipaddress
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from apiserver import kinds
from apiserver.admission.chain import Chain
from apiserver.auth.access import Access
from apiserver.auth.credentials import Credentials, obtain_credentials
from apiserver.auth.kubeconfig import kubeconfig_for, read_kubeconfig, write_kubeconfig
from apiserver.auth.outbound import Outbound
from apiserver.cacher.feed import Feed
from apiserver.catalog.resources import builtin_resources
from apiserver.clock import Clock
from apiserver.config import Config, StartupError
from apiserver.http.application import Application
from apiserver.http.listener import Listener, bind
from apiserver.meta.errors import ApiError
from apiserver.registry.client import Client
from apiserver.registry.registry import Registry
from apiserver.registry.rules import Context
from apiserver.registry.seeding import seed
from apiserver.storage.opening import open_store
from apiserver.storage.protocol import Store


@dataclass
class Server:
    url: str
    # None with `plain_http`.
    credentials: Credentials | None
    registry: Registry


def loop_factory() -> Callable[[], asyncio.AbstractEventLoop]:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop
    return uvloop.new_event_loop


@asynccontextmanager
async def running(
    config: Config,
    *,
    clock: Clock | None = None,
    store: Store | None = None,
    credentials: Credentials | None = None,
) -> AsyncIterator[Server]:
    """A server that is ready for as long as the block lasts. Raises StartupError.

    A `store` or `credentials` given here outlive the server, so that another can take its place.
    """
    clock = clock or Clock()
    if config.plain_http and not _is_loopback(config.host):
        raise StartupError(f"--plain-http has no sign-in, so it listens on loopback only, not on {config.host}")
    if config.kubeconfig:
        read_kubeconfig(config.kubeconfig)
    async with AsyncExitStack() as stack:
        bound = stack.enter_context(bind(config.host, config.port))
        address = _address(config.host, bound.getsockname()[1])
        if store is None:
            store = await open_store(config, clock)
            stack.push_async_callback(store.close)
        credentials = None if config.plain_http else credentials or obtain_credentials(config)
        try:
            registry = await _start_registry(stack, config, clock, store, credentials)
        except ApiError as error:
            raise StartupError(error.message) from None

        listener = Listener(Application(registry, registry.context.access, address))
        await listener.start(bound, credentials.tls if credentials else None)
        stack.push_async_callback(listener.stop)
        stack.callback(registry.end_watches)

        url = f"{'https' if credentials else 'http'}://{address}"
        if config.kubeconfig:
            trust = (credentials.authority_pem, credentials.admin_token) if credentials else (None, "")
            write_kubeconfig(config.kubeconfig, kubeconfig_for(url, *trust))
        yield Server(url, credentials, registry)


async def _start_registry(
    stack: AsyncExitStack, config: Config, clock: Clock, store: Store, credentials: Credentials | None
) -> Registry:
    feed = Feed(store, await store.revision())
    _in_background(stack, feed.run())
    registry = Registry(feed, clock, config)
    stack.push_async_callback(registry.stop)
    client, outbound = Client(registry), Outbound(config)
    stack.push_async_callback(outbound.close)
    registry.context = Context(config, clock, client, Access(config, clock, credentials, client), outbound)
    registry.admission = Chain(registry.context)
    for resource in filter(kinds.has_rules, builtin_resources()):
        registry.serve(resource, kinds.rules_for)
    await registry.settled()
    if not config.read_only:
        await seed(registry, kinds.initial_objects(config))
    return registry


def _in_background(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)

    async def stop() -> None:
        task.cancel()
        await asyncio.wait([task])

    stack.push_async_callback(stop)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address(host: str, port: int) -> str:
    """Where a client on this machine reaches the server."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
