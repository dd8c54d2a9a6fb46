"""When a write leaves for etcd."""

import asyncio

import pytest

from apiserver.storage.etcd import bursts
from apiserver.storage.etcd.bursts import Bursts
from tests.support.waiting import eventually


class Writers:
    """Each write stays under way until `answered` is set."""

    def __init__(self, lag=0):
        self.lag, self.looks_at_feed, self.sent = lag, 0, []
        self.answered = asyncio.Event()
        self._bursts = Bursts(self._feed_lag)

    def _feed_lag(self):
        self.looks_at_feed += 1
        return self.lag

    async def _write(self, number):
        async with self._bursts:
            self.sent.append(number)
            await self.answered.wait()
        return number

    def start(self, *numbers):
        return [asyncio.create_task(self._write(number)) for number in numbers]


async def test_a_write_that_is_alone_waits_for_nothing():
    writers = Writers(lag=10**6)
    writers.answered.set()
    for number in range(3):
        [write] = writers.start(number)
        await asyncio.sleep(0)
        assert write.done()


async def test_a_burst_waits_for_the_feed_and_then_leaves_in_order_without_the_cancelled(monkeypatch):
    monkeypatch.setattr(bursts, "_FEED_WAIT_SECONDS", 60)
    writers = Writers(lag=bursts.MOST_FEED_LAG + 1)
    writes = writers.start(0, 1, 2)
    await eventually(lambda: writers.looks_at_feed > 2)
    writes += writers.start(3)
    writes.pop(2).cancel()
    assert writers.sent == [0]
    writers.lag = 0
    await eventually(lambda: writers.sent == [0, 1, 3])
    writers.answered.set()
    assert await asyncio.gather(*writes) == [0, 1, 3]


@pytest.mark.parametrize("lag", [0, 10**6])
async def test_neither_a_busy_loop_nor_a_stalled_feed_nor_an_unanswered_write_holds_a_burst(monkeypatch, lag):
    monkeypatch.setattr(bursts, "_IDLE_TURN_SECONDS", 0)
    writers = Writers(lag)
    writes = writers.start(0, 1, 2)
    await eventually(lambda: writers.sent == [0, 1, 2])
    writers.answered.set()
    await asyncio.gather(*writes)
