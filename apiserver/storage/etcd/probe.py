"""Asks etcd for its revision once for many readers."""

import asyncio

from apiserver.storage.etcd.cluster import Cluster
from apiserver.supervisor import Supervisor


class RevisionProbe:
    """A reader shares only a call that starts after it came: an earlier one could miss a write that it knows of."""

    def __init__(self, cluster: Cluster, supervisor: Supervisor) -> None:
        self._cluster = cluster
        self._supervisor = supervisor
        self._waiting: list[asyncio.Future[int]] = []
        self._task: asyncio.Task[None] | None = None

    def ask(self) -> asyncio.Future[int]:
        answer: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append(answer)
        self._task = self._task or self._supervisor.start_service(self._run(), "etcd revision")
        return answer

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _run(self) -> None:
        try:
            while self._waiting:
                sharing = len(self._waiting)
                try:
                    revision = (await self._cluster.read(self._cluster.probe)).header.revision
                except Exception as error:
                    # Those who came since fail too, or they would wait for two deadlines.
                    for answer in self._take(len(self._waiting)):
                        answer.set_exception(error)
                else:
                    for answer in self._take(sharing):
                        answer.set_result(revision)
        finally:
            self._task = None
            for answer in self._take(len(self._waiting)):
                answer.cancel()

    def _take(self, count: int) -> list[asyncio.Future[int]]:
        taken = self._waiting[:count]
        self._waiting = self._waiting[count:]
        return [answer for answer in taken if not answer.done()]
