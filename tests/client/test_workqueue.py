"""Several workers, but only while they are blocked, and never two on one key."""

import asyncio
import time

import pytest

from apiserver.client.workqueue import WorkQueue
from apiserver.clock import Clock
from apiserver.meta.errors import ApiError
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way
from tests.support.waiting import eventually


@pytest.fixture
def supervisor():
    return Supervisor()


@pytest.fixture
async def start_queue(supervisor):
    queues = []

    def start(handle, keys, **options):
        queues.append(WorkQueue("test", handle, Clock(), supervisor, **options))
        for key in keys:
            queues[-1].add(key)
        queues[-1].start()
        return queues[-1]

    yield start
    await queues[0].stop()
    assert supervisor.is_idle
    assert not supervisor.failures


async def test_a_key_that_is_added_while_it_is_handled_waits_for_its_worker(start_queue, supervisor):
    started = []
    release = asyncio.Event()

    async def handle(key):
        started.append(key)
        if key == "blocked":
            await release.wait()

    queue = start_queue(handle, ["blocked"])
    await eventually(lambda: started)
    for key in ("blocked", "blocked", "other"):
        queue.add(key)
    await eventually(lambda: len(started) > 1)
    assert started == ["blocked", "other"]
    release.set()
    assert await supervisor.until_idle(20)
    assert started == ["blocked", "other", "blocked"]


async def test_long_work_that_is_not_blocked_has_one_worker(start_queue, supervisor):
    workers = set()

    async def handle(key):
        workers.add(asyncio.current_task())
        ends = time.thread_time() + 0.04
        while time.thread_time() < ends:
            await give_way()

    start_queue(handle, range(3))
    assert await supervisor.until_idle(20)
    assert len(workers) == 1


async def test_workers_are_bounded_and_a_family_gets_few(start_queue, supervisor):
    started = []
    release = asyncio.Event()

    async def handle(key):
        started.append(key)
        await release.wait()

    keys = [f"{family}{number}" for family in "abc" for number in range(9)]
    start_queue(handle, keys, most_workers=10, family_of=lambda key: key[0])
    await eventually(lambda: len(started) >= 10)
    assert "".join(key[0] for key in started) == "aaaabbbbcc"
    release.set()
    assert await supervisor.until_idle(20)
    assert sorted(started) == keys


@pytest.mark.parametrize(("reason", "is_at_rest"), [("Conflict", False), ("Forbidden", True)])
async def test_a_retry_is_outstanding_only_after_a_conflict(start_queue, supervisor, reason, is_at_rest):
    attempts = []

    async def handle(key):
        attempts.append(key)
        raise ApiError(409, reason, "not now")

    start_queue(handle, ["key"])
    await eventually(lambda: len(attempts) > 2)
    assert await supervisor.until_idle(0.2) == is_at_rest
