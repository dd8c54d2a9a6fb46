"""Events are counted, combined and rate-limited as client-go's are."""

import asyncio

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
    return Recorder("kubelet", context.client, context.clock, context.supervisor)


async def stored(context):
    await eventually(lambda: context.supervisor.is_idle)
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


async def test_what_skips_decoding_is_stored_as_if_it_had_not(context, recorder):
    recorder.normal(POD, "Started", "", field_path="spec.containers{app}", host="node-1")
    recorder.warning(POD, "Failed", "no host")
    recorder.record_action(POD, "Normal", "Preempted", "Preempting", "by another", related=POD)
    await eventually(lambda: context.supervisor.is_idle)
    events = await context.client.select("events")
    assert len(events) == 3
    for event in events:
        own = event["metadata"]
        copy = await context.client.create("events", {**event, "metadata": {"namespace": "default", "name": "copy"}})
        await context.client.delete("events", "copy", "default")
        assert {**copy, "metadata": own} == event
        assert copy["metadata"]["managedFields"][0]["fieldsV1"] == own["managedFields"][0]["fieldsV1"]


async def test_a_flood_waits_for_other_work_but_trickles(context, recorder):
    done = asyncio.Event()
    context.supervisor.start(done.wait(), "a rollout")
    for number in range(5000):
        recorder.normal({**POD, "metadata": {"namespace": "default", "name": f"p{number}"}}, "Started", "started")
    events = context.informers.informer("events")
    await eventually(lambda: len(events.keys()) >= 2)
    assert len(events.keys()) < 1000
    done.set()
    await eventually(lambda: len(events.keys()) >= 1000)
    await recorder.stop()


async def test_an_unforeseen_failure_loses_only_its_own_event(context, caplog):
    failures = [RuntimeError("unforeseen")]

    def fail_once():
        if failures:
            raise failures.pop()

    recorder = Recorder("kubelet", context.client.guarded_by(fail_once), context.clock, context.supervisor)
    recorder.normal(POD, "Pulled", "one")
    recorder.normal(POD, "Pulled", "two")
    assert await stored(context) == [("two", 1)]
    assert "unforeseen" in caplog.text
    assert [failure.what for failure in context.supervisor.failures] == ["recording an Event of kubelet"]
    context.supervisor.forget_failures()
