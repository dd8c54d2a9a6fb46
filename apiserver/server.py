"""The only wiring: how a server's parts are put together, and the order in which they start and stop."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from apiserver.admission.chain import Chain
from apiserver.apis.strategies import initial_objects, strategy_for
from apiserver.auth.access import Access
from apiserver.auth.credentials import obtain_credentials
from apiserver.auth.kubeconfig import kubeconfig_for, read_kubeconfig, signed_in_by_certificate, write_kubeconfig
from apiserver.cacher.feed import Feed
from apiserver.catalog.release import Release, release_for
from apiserver.client.latency import Latency
from apiserver.client.network import Network
from apiserver.client.outbound import Outbound
from apiserver.clock import Clock
from apiserver.codec import allow_deepest_nesting
from apiserver.config import Config, StartupError, check_config
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.manager import controlling
from apiserver.crds.controller import CrdController
from apiserver.crds.registration import DEFINITIONS
from apiserver.endpoints.application import application
from apiserver.endpoints.connect.handler import Connecter
from apiserver.endpoints.connect.logs import StatedLogs
from apiserver.endpoints.faults import Injector
from apiserver.endpoints.listener import Listener, bind
from apiserver.endpoints.metrics import Observer
from apiserver.journal import Journal
from apiserver.machines.scripts import Script, parse_script
from apiserver.machines.state import Machines
from apiserver.manifests.documents import Document, read_items, read_paths
from apiserver.manifests.loader import load
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.users import ADMIN, MASTERS
from apiserver.registry.client import LocalClient
from apiserver.registry.informers import SharedInformers
from apiserver.registry.installer import Installer
from apiserver.registry.registry import Registry
from apiserver.registry.seeds import seed_new_memory, seed_together
from apiserver.storage.factory import open_store
from apiserver.storage.outage import InterruptibleStore
from apiserver.storage.protocol import Store
from apiserver.storage.version_mark import mark_version
from apiserver.supervisor import Supervisor

log = logging.getLogger(__name__)


def loop_factory() -> Callable[[], asyncio.AbstractEventLoop]:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop
    return uvloop.new_event_loop


@asynccontextmanager
async def running(
    config: Config, *, clock: Clock | None = None, store: Store | None = None, bound: socket.socket | None = None
) -> AsyncIterator["Server"]:
    """A server that is ready for as long as the block lasts. Raises StartupError.

    A `store` or a `bound` socket that is given here outlives it.
    """
    clock = clock or Clock()
    allow_deepest_nesting()
    check_config(config)
    release = release_for(config)
    for shortfall in release.shortfalls:
        log.warning("%s", shortfall)
    if config.kubeconfig:
        read_kubeconfig(config.kubeconfig)
    async with AsyncExitStack() as stack:
        bound = bound or stack.enter_context(bind(config.host, config.port))
        supervisor = Supervisor()
        stack.push_async_callback(supervisor.close)
        if store is None:
            store = await open_store(config, clock, supervisor)
            stack.push_async_callback(store.close)
        server = Server(config, release, clock, supervisor, store, bound)
        stack.push_async_callback(server.stop)
        await server.start(first=True)
        if config.kubeconfig:
            write_kubeconfig(config.kubeconfig, server.admin_kubeconfig())
        yield server


class Server:
    """Holds what outlasts a restart: the store, the port, the credentials and the machines. `start` makes the rest."""

    registry: Registry
    context: Context

    def __init__(
        self, config: Config, release: Release, clock: Clock, supervisor: Supervisor, store: Store, bound: socket.socket
    ) -> None:
        self._config = config
        self.release = release
        self._clock = clock
        self.supervisor = supervisor
        supervisor.add_backlog("timers that are due", clock.has_due_timers)
        self._store = store
        self._bound = bound
        self._address = _address(config.host, bound.getsockname()[1])
        self.credentials = obtain_credentials(config)
        self.url = f"{'https' if self.credentials else 'http'}://{self._address}"
        self.journal = Journal(clock) if config.allow_faults else None
        self.observer = Observer(config, self.journal)
        self.machines = Machines(api_address=(_local_host(config.host), bound.getsockname()[1]))
        self.injector = None
        if config.allow_faults:
            self._store = InterruptibleStore(store)
            self.injector = Injector(self, self._store, clock, self.machines)
        for file in config.script_files:
            _add_scripts(self.machines, file)
        self.stated_logs = StatedLogs(clock)
        self._parts = AsyncExitStack()
        self._changing = asyncio.Lock()

    def admin_kubeconfig(self) -> Object:
        credentials = self.credentials
        if credentials is None:
            return kubeconfig_for(self.url, None, {})
        if self._config.full_cluster:
            user = signed_in_by_certificate(*credentials.client_certificate(ADMIN.name, [MASTERS], days=3650))
        else:
            user = {"token": credentials.admin_token}
        return kubeconfig_for(self.url, credentials.trust_pem, user)

    async def start(self, *, first: bool) -> None:
        config = self._config
        parts = self._parts
        try:
            registry = await self._start_registry(first=first)
            self.registry = registry
            if first and config.load:
                await self.load(read_paths(config.load))
            if config.latency:
                await self._begin_latency()
            await parts.enter_async_context(controlling(self.context, {"scheduler": _scheduler, "kubelet": _kubelet}))
        except ApiError as error:
            raise StartupError(error.message) from None
        connecter = Connecter(self.context, self.stated_logs)
        serving = application(self.context, registry, connecter, self._address, self.observer, self.injector)
        listener = Listener(await parts.enter_async_context(serving), self.supervisor)
        await listener.start(self._bound.dup(), self.credentials.tls if self.credentials else None)
        parts.push_async_callback(listener.stop)
        parts.callback(registry.end_watches)

    async def load(self, documents: list[Document]) -> None:
        await load(self.registry, documents)
        await self._crds.grant_all_names()

    async def stop(self) -> None:
        async with self._changing:
            await self._parts.aclose()
            await self.machines.shut_down()

    async def restart(self) -> None:
        """Drops every connection and all that is in memory, as a new process would, and ends every fault."""
        async with self._changing:
            if self.injector:
                for injected in list(self.injector.active.values()):
                    self.injector.clear(injected)
            await self._parts.aclose()
            await self.start(first=False)

    async def _begin_latency(self) -> None:
        """What the cluster has from the start is in force at once."""
        await self.context.access.rbac.store_defaults()
        await self._informers.prepare_for_latency()
        self.context.latency.seconds = self._config.latency

    async def _start_registry(self, *, first: bool) -> Registry:
        config = self._config
        clock = self._clock
        parts = self._parts
        earliest_minor = self.release.minor
        if config.etcd or config.data_dir:
            earliest_minor = await mark_version(self._store, self.release.minor, read_only=config.read_only)
        feed = Feed(self._store, await self._store.revision(), self.supervisor)
        parts.push_async_callback(_cancel, self.supervisor.start_service(feed.run(), "the feed"))
        parts.callback(self.supervisor.add_backlog("the feed", feed.is_behind))
        registry = Registry(feed, clock, config, self.release)
        if first and not config.etcd:
            await feed.look_for_empty(registry.built_ins.versions)
        parts.callback(registry.stop)
        latency = Latency(clock, self.supervisor)
        informers = SharedInformers(registry, latency if config.latency else None)
        self._informers = informers
        parts.callback(informers.stop)
        parts.callback(latency.end)
        client = LocalClient(registry, is_internal=True)
        network = Network(config, client, self.machines)
        outbound = Outbound(config, network)
        parts.push_async_callback(outbound.close)
        usage = self.journal.usage if self.journal else None
        access = Access(config, clock, self.credentials, client, informers, outbound, usage)
        self.context = Context(
            config=config,
            release=self.release,
            clock=clock,
            supervisor=self.supervisor,
            client=client,
            informers=informers,
            access=access,
            outbound=outbound,
            machines=self.machines,
            network=network,
            latency=latency,
            journal=self.journal,
        )
        installer = Installer(
            registry, self.context, Chain(self.context), is_upgraded=earliest_minor < self.release.minor
        )
        self._crds = CrdController(registry, installer, self.context)
        parts.push_async_callback(self._crds.stop)
        own_strategies = {DEFINITIONS: self._crds.definition_strategy}
        registry.start(lambda resource: installer.make(resource, own_strategies.get(resource.name, strategy_for)))
        await registry.settled()
        await self._crds.start()
        if not config.read_only:
            is_new_memory = first and not (config.etcd or config.data_dir)
            store_objects = seed_new_memory if is_new_memory else seed_together
            with_port = replace(config, port=self._bound.getsockname()[1])
            await store_objects(registry, initial_objects(with_port, self.release))
        return registry


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


def _scheduler() -> Iterable[Callable[[Context], Controller]]:
    from apiserver.scheduler.scheduler import Scheduler

    return [Scheduler]


def _kubelet() -> Iterable[Callable[[Context], Controller]]:
    from apiserver.node.kubelet import CONTROLLERS

    return CONTROLLERS


def _add_scripts(machines: Machines, file: Path) -> None:
    descriptions = read_items(file)
    if not descriptions:
        raise StartupError(f"{file}: the file describes no script")
    for number, description in enumerate(descriptions, 1):
        try:
            machines.add_script(Script(parse_script(description)))
        except ValueError as error:
            raise StartupError(f"{file}, script {number}: {error}") from None


def _local_host(host: str) -> str:
    """Where a client on this machine reaches the server."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def _address(host: str, port: int) -> str:
    host = _local_host(host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
