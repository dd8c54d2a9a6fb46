"""The supervisor keeps what went wrong, and knows what is outstanding."""

import asyncio

from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.controllers.replicaset import ReplicaSetController
from apiserver.server import running
from apiserver.supervisor import Supervisor
from tests.support.serving import served
from tests.support.waiting import eventually


async def crash(message="planted"):
    raise RuntimeError(message)


async def test_a_crash_is_kept_with_its_traceback_and_repeats_are_only_counted(caplog):
    supervisor = Supervisor()
    for number in range(3):
        supervisor.start(crash(f"planted {number}"), "a worker")
    assert await supervisor.until_idle()
    [failure] = supervisor.failures
    assert str(failure).startswith("a worker failed:\nTraceback")
    assert "in crash" in str(failure)
    assert "RuntimeError: planted 0" in str(failure)
    assert supervisor.failure_count == 3
    assert [record.message for record in caplog.records] == ["a worker failed"]


async def test_a_callback_that_raises_is_kept():
    supervisor = Supervisor()
    supervisor.supervise_callbacks()
    Clock().call_later(0, lambda: 1 / 0)
    await eventually(lambda: supervisor.failures)
    assert isinstance(supervisor.failures[0].error, ZeroDivisionError)


async def test_each_kind_of_work_is_outstanding_until_it_ends():
    supervisor = Supervisor()
    finish = asyncio.Event()
    backlog = ["an item"]
    supervisor.start_service(asyncio.Event().wait(), "a service")
    supervisor.start(finish.wait(), "a task")
    end = supervisor.begin("a start")
    supervisor.add_backlog("a backlog", lambda: bool(backlog))
    assert supervisor.outstanding == ["a backlog", "a start", "a task"]
    for step in (finish.set, end, backlog.clear):
        assert not await supervisor.until_idle(0)
        step()
    assert await supervisor.until_idle(30)
    await supervisor.close()


async def test_a_sleeper_whose_time_has_come_is_outstanding_until_it_has_run():
    clock = Clock()
    woken = []

    async def sleep():
        await clock.sleep(3600)
        woken.append(True)

    async with served(clock=clock) as api:
        supervisor = api.server.supervisor
        timers = len(clock.timers)
        supervisor.start_service(sleep(), "a sleeper")
        await eventually(lambda: len(clock.timers) > timers)
        assert await supervisor.until_idle(30)
        clock.advance(3600)
        assert await supervisor.until_idle(30)
        assert woken


async def test_no_task_outlives_its_server():
    before = asyncio.all_tasks()
    async with running(Config(plain_http=True, nodes=1)) as server:
        server.supervisor.start_service(asyncio.Event().wait(), "forgotten")
    assert asyncio.all_tasks() == before


async def test_a_controllers_crash_is_logged_and_counted(monkeypatch, caplog):
    monkeypatch.setattr(ReplicaSetController, "reconcile", lambda self, obj: crash())
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": "app"}]}}
    body = {"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}}
    async with served(nodes=1, controllers=("default",)) as api:
        assert "apiserver_background_failures_total 0.0" in await api.get("/metrics")
        await api.post("/apis/apps/v1/namespaces/default/replicasets", body)
        await api.server.supervisor.until_idle()
        metrics = await api.get("/metrics")
        assert "\napiserver_background_failures_total " in metrics
        assert "apiserver_background_failures_total 0.0" not in metrics
        assert "RuntimeError: planted" in caplog.text
        api.server.supervisor.failures.clear()
