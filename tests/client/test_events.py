"""Events are counted, combined and rate-limited as client-go's are."""

import pytest

from apiserver.client.events import Recorder
from tests.support.serving import served
from tests.support.waiting import eventually

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default", "name": "a", "uid": "1"}}


@pytest.fixture
async def context():
    async with served() as api:
        yield api.server.context


@pytest.fixture
def recorder(context):
    return Recorder("kubelet", context.client, context.clock, context.activity)


async def stored(context):
    await eventually(lambda: context.activity.is_idle)
    return [(each["message"], each["count"]) for each in await context.client.select("events")]


async def test_a_repeat_is_counted(context, recorder):
    for message in ("one", "two", "one"):
        recorder.normal(POD, "Pulled", message)
    assert await stored(context) == [("one", 2), ("two", 1)]


async def test_from_the_tenth_message_on_they_are_combined(context, recorder):
    for number in range(12):
        recorder.normal(POD, "Created", str(number))
    assert await stored(context) == [*((str(n), 1) for n in range(9)), ("(combined from similar events): 11", 3)]


async def test_after_a_burst_one_is_written_every_five_minutes(context, recorder):
    for _ in range(40):
        recorder.warning(POD, "BackOff", "again")
    assert await stored(context) == [("again", 25)]
    context.clock.advance(300)
    recorder.warning(POD, "BackOff", "again")
    recorder.warning(POD, "BackOff", "again")
    assert await stored(context) == [("again", 41)]


async def test_an_unforeseen_failure_loses_only_its_own_event(context, caplog):
    failures = [RuntimeError("unforeseen")]

    def fail_once():
        if failures:
            raise failures.pop()

    recorder = Recorder("kubelet", context.client.guarded_by(fail_once), context.clock, context.activity)
    recorder.normal(POD, "Pulled", "one")
    recorder.normal(POD, "Pulled", "two")
    assert await stored(context) == [("two", 1)]
    assert "unforeseen" in caplog.text
