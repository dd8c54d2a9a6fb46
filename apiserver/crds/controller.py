"""The server's own work on definitions: granting their names, and deleting the objects of one that is deleted.

Every step is a compare-and-swap that can be repeated, so several servers on one store may all do it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from apiserver.cacher.fallback import list_from_storage
from apiserver.cacher.records import NAME, NAMESPACE
from apiserver.crds.definitions import conditions
from apiserver.crds.definitions.conditions import CLEANUP_FINALIZER, TERMINATING, condition, with_condition
from apiserver.crds.resources.resources import Family
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions
from apiserver.meta.times import timestamp
from apiserver.meta.users import SYSTEM
from apiserver.registry import deleting
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Context

if TYPE_CHECKING:
    from apiserver.crds.serving import Served

log = logging.getLogger(__name__)
# After a failure, and between looks at objects that finalizers hold. Whoever releases the last one thus still
# finds the resource served for a moment, as with upstream, which looks every five seconds.
_RETRY_SECONDS = 1.0
_DELETING = condition(TERMINATING, True, "InstanceDeletionInProgress", "CustomResource deletion is in progress")
_DELETED = condition(TERMINATING, False, "InstanceDeletionCompleted", "removed all instances")


class CrdController:
    def __init__(self, served: "Served", context: Context) -> None:
        self._served, self._context = served, context
        self._writes = not context.config.read_only
        # Names are granted one definition at a time, or two could win the same.
        self._naming = asyncio.Lock()
        # By group for names, and by key prefix for clean-ups: each job's task, and what makes it look again.
        self._jobs: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        served.on_change = self._changed

    async def written(self, name: str, *, settle: bool) -> None:
        """Brings this server up to date before a write is answered, so that its client can go straight on."""
        # The write itself has succeeded. What fails here is done again in the background.
        with suppress(ApiError):
            await self._served.refresh(name)
            if settle and (definition := self._served.definitions.get(name)):
                await self._grant_names(definition.spec.group)
            if family := self._served.families.get(name):
                await self._context.client.registry.cachers[family.stored.key_prefix].settled()

    async def grant_all_names(self) -> None:
        """Does now what would soon be done in the background."""
        for group in {definition.spec.group for definition in self._served.definitions.values()}:
            await self._grant_names(group)

    async def stop(self) -> None:
        self._writes = False
        tasks = [task for task, _ in self._jobs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _changed(self, group: str) -> None:
        if not self._writes:
            return
        self._start(group, partial(self._grant_names, group))
        for name, definition in self._served.definitions.items():
            if definition.spec.group == group and definition.metadata.deletion_timestamp:
                self._start(definition.key_prefix, partial(self._clean_up, name))

    def _start(self, key: str, step: Callable[[], Awaitable[bool]]) -> None:
        if key in self._jobs:
            self._jobs[key][1].set()
        else:
            again = asyncio.Event()
            self._jobs[key] = asyncio.create_task(self._run(key, step, again)), again

    async def _run(self, key: str, step: Callable[[], Awaitable[bool]], again: asyncio.Event) -> None:
        """Repeats a step until it says that it is done, and nothing has changed since it began."""
        try:
            while True:
                again.clear()
                try:
                    if await step() and not again.is_set():
                        return
                except ApiError as error:
                    log.warning("the upkeep of %s failed, and will be tried again: %s", key, error.message)
                await asyncio.sleep(0)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS):
                        await again.wait()
        finally:
            del self._jobs[key]

    async def _grant_names(self, group: str) -> bool:
        async with self._naming:
            for name in [name for name, each in self._served.definitions.items() if each.spec.group == group]:
                if known := self._served.definitions.get(name):
                    wanted = self._judged(name, known.spec.names, known.metadata.annotations, known.status)
                    if wanted != known.status:
                        await self._edit(name, partial(self._judge, name))
        return True

    def _judge(self, name: str, obj: Object) -> None:
        obj["status"] = self._judged(name, obj["spec"]["names"], obj["metadata"].get("annotations", {}), obj["status"])

    def _judged(self, name: str, requested: Object, annotations: dict[str, str], status: Object) -> Object:
        group, now = name.partition(".")[2], timestamp(self._context.clock.now())
        others = [each for key, each in self._served.definitions.items() if each.spec.group == group and key != name]
        if approval := conditions.approval(group, annotations):
            status = with_condition(status, approval, now)
        return conditions.judged(status, requested, [each.status["acceptedNames"] for each in others], now)

    async def _clean_up(self, name: str) -> bool:
        definition = self._served.definitions.get(name)
        metadata = definition and definition.metadata
        if not metadata or not metadata.deletion_timestamp or CLEANUP_FINALIZER not in metadata.finalizers:
            return True

        def report(progress: Object, obj: Object) -> None:
            if obj["metadata"].get("uid") == metadata.uid:
                obj["status"] = with_condition(obj["status"], progress, timestamp(self._context.clock.now()))
                if progress is _DELETED:
                    finalizers = obj["metadata"].get("finalizers", ())
                    obj["metadata"]["finalizers"] = [each for each in finalizers if each != CLEANUP_FINALIZER]

        family = self._served.families.get(name)
        if family and not await self._delete_objects(family):
            if not any(each.get("reason") == _DELETING["reason"] for each in family.definition.status["conditions"]):
                await self._edit(name, partial(report, _DELETING))
            return False
        await self._edit(name, partial(report, _DELETED))
        return True

    async def _delete_objects(self, family: Family) -> bool:
        """True once there are none, and every watch has been told so."""
        collection, cacher = family.collection, family.collection.cacher
        while True:
            is_quiet = not family.creates_under_way
            listing = await list_from_storage(cacher.store, cacher.decode, collection.selection(""))
            unmarked = [record for record in listing.records if "deletionTimestamp" not in record.decode()["metadata"]]
            if not unmarked:
                await cacher.reach(listing.revision)
                await asyncio.sleep(0)
                return is_quiet and not listing.records
            for record in unmarked:
                call = Call(SYSTEM, collection, record.fields[NAMESPACE], record.fields[NAME])
                with _unless_gone():
                    await deleting.delete(call, DeleteOptions(), admit=False)
                await asyncio.sleep(0)

    async def _edit(self, name: str, edit: Callable[[Object], None]) -> None:
        with _unless_gone():
            await self._context.client.change(self._served.collection.resource.name, name, "", edit, "status")


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.reason != "NotFound":
            raise
