"""How long work shares the event loop. CPU time is a counter here, so that nothing depends on the machine's speed."""

import asyncio
from itertools import groupby
from types import SimpleNamespace

import pytest

from apiserver import turns
from apiserver.turns import give_way, let_long_work_pass, next_turn

MILLISECOND = 2**-10
STEPS_IN_A_SLICE = 6


class Cpu:
    def __init__(self):
        self.seconds = 0.0
        self.steps = []

    async def work(self, name, steps):
        for _ in range(steps):
            await give_way()
            self.seconds += MILLISECOND
            self.steps.append(name)

    def runs(self):
        return [(name, len(list(steps))) for name, steps in groupby(self.steps)]


@pytest.fixture
def cpu(monkeypatch):
    cpu = Cpu()
    monkeypatch.setattr(turns, "time", SimpleNamespace(thread_time=lambda: cpu.seconds))
    return cpu


async def test_brief_work_is_not_interrupted(cpu):
    asyncio.get_running_loop().call_soon(cpu.steps.append, "other")
    await cpu.work("brief", 3)
    assert cpu.steps == ["brief"] * 3


async def test_long_tasks_get_equal_slices(cpu):
    await asyncio.gather(*(cpu.work(name, 60) for name in "abc"))
    first_half = cpu.steps[:90]
    assert [first_half.count(name) for name in "abc"] == pytest.approx([30] * 3, abs=STEPS_IN_A_SLICE)
    assert len(cpu.steps) == 180


async def test_a_turn_is_no_longer_for_many_long_tasks(cpu):
    long_tasks = asyncio.gather(*(cpu.work(number, 20) for number in range(100)))
    longest = 0
    while not long_tasks.done():
        before = len(cpu.steps)
        await next_turn()
        longest = max(longest, len(cpu.steps) - before)
    # One slice for the tasks that are new, and one for the first in line.
    assert STEPS_IN_A_SLICE <= longest <= 2 * STEPS_IN_A_SLICE


async def test_brief_work_does_not_queue_behind_the_long_tasks(cpu):
    long_tasks = asyncio.gather(*(cpu.work(number, 60) for number in range(50)))
    while len(set(cpu.steps)) < 50:
        await next_turn()
    before = len(cpu.steps)
    await cpu.work("brief", 1)
    assert len(cpu.steps) - before <= 2 * STEPS_IN_A_SLICE
    await long_tasks


async def test_a_task_that_is_cancelled_in_line_holds_up_nobody(cpu):
    first = asyncio.create_task(cpu.work("cancelled", 60))
    second = asyncio.create_task(cpu.work("second", 60))
    await next_turn()
    first.cancel()
    await second
    assert cpu.runs() == [("cancelled", STEPS_IN_A_SLICE), ("second", 60)]


@pytest.mark.parametrize(("patience", "least", "most"), [(1, 120, 120), (30 * MILLISECOND, 30, 60)])
async def test_work_that_merges_lets_long_work_pass_for_a_while(cpu, patience, least, most):
    long_work = asyncio.gather(cpu.work("a", 60), cpu.work("b", 60))
    await next_turn()
    await let_long_work_pass(patience)
    assert least <= len(cpu.steps) <= most
    await long_work


async def test_a_hurry_ends_the_wait_for_long_work(cpu):
    long_work = asyncio.gather(cpu.work("a", 60), cpu.work("b", 60))
    await next_turn()
    await let_long_work_pass(1, lambda: len(cpu.steps) >= 20)
    assert 20 <= len(cpu.steps) < 40
    await long_work
