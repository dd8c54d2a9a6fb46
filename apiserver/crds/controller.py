"""The server's own work on CRDs ("definitions"): accepting their names, and deleting a deleted one's objects.

Every step is a compare-and-swap that can be repeated, so several servers on one store may all do it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from apiserver.cacher.fallback import list_from_storage
from apiserver.cacher.records import NAME, NAMESPACE
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.crds.definitions import conditions
from apiserver.crds.definitions.conditions import CLEANUP_FINALIZER, TERMINATING, new_condition, status_with
from apiserver.crds.registration import DEFINITIONS, Registration
from apiserver.crds.resources.resources import Family
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions
from apiserver.meta.users import SYSTEM
from apiserver.registry import deletes
from apiserver.registry.backend import Backend
from apiserver.registry.calls import Call
from apiserver.registry.installer import Installer
from apiserver.registry.registry import Registry
from apiserver.registry.strategy import Strategy
from apiserver.turns import give_way, next_turn

log = logging.getLogger(__name__)
# The wait after a failure, and between checks on objects with finalizers. Whoever removes the last one thus still
# finds the resource served for a moment, as with upstream, which looks every five seconds.
_RETRY_SECONDS = 1.0
# Too large, or invalid: only a change of the definition can help, and that starts the job anew.
_LASTING_FAILURES = (413, 422)
_DELETING = new_condition(TERMINATING, True, "InstanceDeletionInProgress", "CustomResource deletion is in progress")
_DELETED = new_condition(TERMINATING, False, "InstanceDeletionCompleted", "removed all instances")


class CrdController:
    def __init__(self, registry: Registry, installer: Installer, context: Context) -> None:
        self._registry = registry
        self._registration = Registration(registry, installer)
        self._context = context
        self._is_stopped = False
        # Names are granted one definition at a time, or two could win the same.
        self._naming = asyncio.Lock()
        # The jobs that only wait for their next try, such as a clean-up that finalizers hold up.
        self._waiting: set[str] = set()
        self._remove_backlog = context.supervisor.add_backlog("the CRD controller", self._has_work)
        # By API group, the definitions that have changed since they were judged, or that still lack a name.
        self._unjudged: dict[str, dict[str, None]] = {}
        # By what each job does: its task, and what makes it look again.
        self._jobs: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}

    def definition_strategy(self, resource: Resource, context: Context, backend: Backend) -> Strategy:
        # Its validation brings a library for regular expressions, which a server without definitions never needs.
        from apiserver.crds.definitions.strategy import CustomResourceDefinitions

        return CustomResourceDefinitions(resource, context, backend, on_written=self._written)

    async def start(self) -> None:
        """Serves the definitions that are stored, and follows their changes, whichever server makes them."""
        self._registration.load()
        for name in self._registration.definitions:
            self._look_after(name)
        self._context.informers.metadata_informer(DEFINITIONS).subscribe(self._changed)
        await self._registry.settled()

    async def grant_all_names(self) -> None:
        """Does now what would soon be done in the background."""
        for group in list(self._unjudged):
            await self._grant_names(group)

    async def stop(self) -> None:
        self._is_stopped = True
        self._remove_backlog()
        tasks = [task for task, _ in self._jobs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _written(self, name: str, grants_names: bool) -> None:
        """Brings this server up to date before a write is answered, so that its client can go straight on."""
        # The write itself has succeeded. What fails here is done again in the background.
        with suppress(ApiError):
            await self._refresh(name)
            if grants_names and not self._context.latency.seconds:
                await self._grant_names(name.partition(".")[2])
            family = self._registration.families.get(name)
            if family and (stored := self._registry.stored_version(family.stored.key_prefix)):
                await stored.cacher.settled()

    def _changed(self, old: Object | None, new: Object | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        if not self._registration.knows(name, int(new["metadata"]["resourceVersion"]) if new else None):
            self._start(f"reading {name}", partial(self._refresh, name))

    async def _refresh(self, name: str) -> bool:
        await self._registration.refresh(name)
        self._look_after(name)
        return True

    def _look_after(self, name: str) -> None:
        self._context.latency.later("the CRD controller", partial(self._start_jobs, name))

    def _start_jobs(self, name: str) -> None:
        group = name.partition(".")[2]
        self._unjudged.setdefault(group, {})[name] = None
        if self._context.config.read_only:
            return
        self._start(f"naming in {group}", partial(self._grant_names, group))
        definition = self._registration.definitions.get(name)
        if definition and definition.metadata.deletion_timestamp:
            self._start(f"the clean-up of {name}", partial(self._clean_up, name))

    def _has_work(self) -> bool:
        return any(key not in self._waiting or again.is_set() for key, (_, again) in self._jobs.items())

    def _start(self, key: str, step: Callable[[], Awaitable[bool]]) -> None:
        if self._is_stopped:
            return
        if key in self._jobs:
            self._jobs[key][1].set()
        else:
            again = asyncio.Event()
            self._jobs[key] = self._context.supervisor.start_service(self._run(key, step, again), key), again

    async def _run(self, key: str, step: Callable[[], Awaitable[bool]], again: asyncio.Event) -> None:
        """Repeats a step until it says that it is done, and nothing has changed since it began."""
        try:
            while True:
                again.clear()
                try:
                    if await step() and not again.is_set():
                        return
                except ApiError as error:
                    if error.code in _LASTING_FAILURES and not again.is_set():
                        log.warning("%s failed: %s", key, error.message)
                        return
                    log.warning("%s failed, and will be tried again: %s", key, error.message)
                await give_way()
                self._waiting.add(key)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS):
                        await again.wait()
                self._waiting.remove(key)
        finally:
            del self._jobs[key]

    async def _grant_names(self, group: str) -> bool:
        async with self._naming:
            unjudged = self._unjudged.get(group, {})
            for name in list(unjudged):
                await give_way()
                known = self._registration.definitions.get(name)
                if known is None:
                    del unjudged[name]
                elif self._judged(name, known.spec.names, known.metadata.annotations, known.status) != known.status:
                    await self._edit(name, partial(self._judge, name))
                elif known.status["acceptedNames"] == known.spec.names:
                    # One that holds all the names that it asks for can lose none.
                    del unjudged[name]
            if not unjudged:
                self._unjudged.pop(group, None)
        return True

    def _judge(self, name: str, obj: Object) -> None:
        obj["status"] = self._judged(name, obj["spec"]["names"], obj["metadata"].get("annotations", {}), obj["status"])

    def _judged(self, name: str, requested: Object, annotations: dict[str, str], status: Object) -> Object:
        group = name.partition(".")[2]
        now = self._context.clock.now()
        if approval := conditions.approval(group, annotations):
            status = status_with(status, approval, now)
        return conditions.judged(status, requested, self._registration.rivals(name, requested), now)

    async def _clean_up(self, name: str) -> bool:
        definition = self._registration.definitions.get(name)
        metadata = definition and definition.metadata
        if not metadata or not metadata.deletion_timestamp or CLEANUP_FINALIZER not in metadata.finalizers:
            return True

        def report(progress: Object, obj: Object) -> None:
            if obj["metadata"].get("uid") == metadata.uid:
                obj["status"] = status_with(obj["status"], progress, self._context.clock.now())
                if progress is _DELETED:
                    finalizers = obj["metadata"].get("finalizers", ())
                    obj["metadata"]["finalizers"] = [each for each in finalizers if each != CLEANUP_FINALIZER]

        family = self._registration.families.get(name)
        if family and not await self._delete_objects(family):
            if not any(each.get("reason") == _DELETING["reason"] for each in family.definition.status["conditions"]):
                await self._edit(name, partial(report, _DELETING))
            return False
        await self._edit(name, partial(report, _DELETED))
        return True

    async def _delete_objects(self, family: Family) -> bool:
        """True once there are none, and every watch has been told so."""
        collection = self._registry.stored_version(family.stored.key_prefix)
        assert collection
        cacher = collection.cacher
        while True:
            is_quiet = not family.creates_under_way
            listing = await list_from_storage(cacher.store, cacher.decode, collection.selection(""))
            unmarked = []
            for record in listing.records:
                await give_way()
                if "deletionTimestamp" not in record.decode()["metadata"]:
                    unmarked.append(record)
            if not unmarked:
                await cacher.reach(listing.revision)
                # Watchers are told of the last deletion before their watches end.
                await next_turn()
                return is_quiet and not listing.records
            for record in unmarked:
                call = Call(SYSTEM, collection, record.fields[NAMESPACE], record.fields[NAME])
                with _unless_gone():
                    await deletes.delete(call, DeleteOptions(), admit=False)
                await give_way()

    async def _edit(self, name: str, edit: Callable[[Object], None]) -> None:
        with _unless_gone():
            await self._context.client.change(DEFINITIONS, name, "", edit, "status")


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.reason != "NotFound":
            raise
