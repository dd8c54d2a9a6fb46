"""`wait_for` and `settle`. Each is one coroutine, which both the sync and the async method of the handle run.

It runs on the caller's side, and sends its steps to the server's loop. So a condition may itself use the handle.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from apiserver.clock import real_monotonic
from apiserver.inspection import settling
from apiserver.inspection.causes import causes
from apiserver.meta import Object
from apiserver.registry.client import LocalClient
from apiserver.testing.conditions import Goal
from apiserver.testing.crashes import Crashes
from apiserver.testing.scripts import Scripts
from apiserver.testing.thread import ServerThread

Result = TypeVar("Result")
# A wait looks again this often even without an event. A fault may be holding events back, or a part may have crashed.
_RECHECK_SECONDS = 0.25


class Waits:
    """For a caller on an event loop."""

    def __init__(self, thread: ServerThread, crashes: Crashes, scripts: Scripts) -> None:
        self._thread = thread
        self._crashes = crashes
        self._scripts = scripts

    async def wait_for(self, goal: Goal, timeout: float) -> Object | list[Object]:
        __tracebackhide__ = True
        server = self._thread.server
        deadline = real_monotonic() + timeout
        objects = await self._on_server(goal.target.read(LocalClient(server.registry)))
        while True:
            self._crashes.raise_any()
            if await self._judge(goal, objects):
                return goal.result
            self._scripts.raise_failure()
            left = deadline - real_monotonic()
            if left <= 0:
                raise goal.timed_out(timeout, await self._on_server(self._explain(goal)))
            client = LocalClient(server.registry)
            objects = await self._on_server(goal.target.read_next(client, objects, min(left, _RECHECK_SECONDS)))

    async def settle(self, quiet: float, timeout: float) -> None:
        __tracebackhide__ = True
        thread = self._thread
        why = await self._on_server(settling.settle(thread.journal, thread.server.supervisor, quiet, timeout))
        self._crashes.raise_any()
        if why:
            raise TimeoutError(why)

    async def _explain(self, goal: Goal) -> list[str]:
        server = self._thread.server
        return [*await causes(server.context, server.registry), *goal.history(self._thread.journal, server.registry)]

    async def _on_server(self, work: Coroutine[Any, Any, Result]) -> Result:
        __tracebackhide__ = True
        return await self._thread.run_async(work)

    async def _judge(self, goal: Goal, objects: list[Object]) -> bool:
        __tracebackhide__ = True
        if goal.calls_user_code:
            # It may block on something that the test's loop serves, such as a webhook.
            return await asyncio.to_thread(goal.is_reached, objects)
        return goal.is_reached(objects)


class BlockingWaits(Waits):
    """For a caller that blocks. Its steps never suspend, so `finish` can run a wait without an event loop."""

    async def _on_server(self, work: Coroutine[Any, Any, Result]) -> Result:
        __tracebackhide__ = True
        return self._thread.run(work)

    async def _judge(self, goal: Goal, objects: list[Object]) -> bool:
        __tracebackhide__ = True
        return goal.is_reached(objects)

    @staticmethod
    def finish(wait: Coroutine[Any, Any, Result]) -> Result:
        __tracebackhide__ = True
        try:
            wait.send(None)
        except StopIteration as end:
            result: Result = end.value
            return result
        raise AssertionError("a blocking wait was suspended")
