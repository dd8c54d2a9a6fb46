"""Races that a run meets only by chance, each brought about on purpose by holding or failing one write."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest

from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.controllers import election
from apiserver.server import running
from apiserver.storage.embedded import EmbeddedStore
from apiserver.storage.protocol import OutcomeUnknownError, UnavailableError
from tests.support.api import Api
from tests.support.waiting import eventually
from tests.support.workloads import bare_pod, core

CORE = "/api/v1/namespaces/default"


class HookedStore(EmbeddedStore):
    """`before(key, value)` is awaited before each write, and may wait or raise. A delete has no value."""

    async def before(self, key, value):
        pass

    async def put(self, key, value, **options):
        await self.before(key, value)
        return await super().put(key, value, **options)

    async def delete(self, key, **options):
        await self.before(key, None)
        return await super().delete(key, **options)


@pytest.fixture
async def api():
    clock = Clock()
    store = HookedStore(clock)
    async with (
        running(Config(plain_http=True, nodes=1, controllers=("default",)), clock=clock, store=store) as server,
        httpx.AsyncClient(base_url=server.url, timeout=30, trust_env=False) as http,
    ):
        api = Api(None, http, None)
        api.server, api.store, api.clock = server, store, clock
        yield api
    await store.close()


async def status_with(api, path, field):
    async def found():
        return (await api.get(path))["status"].get(field)

    return await eventually(found)


async def idle(api):
    await eventually(lambda: api.server.context.supervisor.is_idle)


async def quota_of_two_with_one_used(api):
    await api.post(f"{CORE}/secrets", core("Secret", "first"))
    await api.post(f"{CORE}/resourcequotas", core("ResourceQuota", "q", spec={"hard": {"secrets": "2"}}))
    await status_with(api, f"{CORE}/resourcequotas/q", "used")


async def used(api):
    await idle(api)
    return (await api.get(f"{CORE}/resourcequotas/q"))["status"]["used"]["secrets"]


async def test_a_recount_keeps_the_charge_of_a_write_that_is_under_way(api, monkeypatch):
    arrived, allowed = asyncio.Event(), asyncio.Event()

    async def hold(key, value):
        if key == "secrets/default/slow":
            arrived.set()
            await allowed.wait()

    await quota_of_two_with_one_used(api)
    # However slow the machine is, the write does not come to look like one that has failed.
    now = api.clock.monotonic()
    monkeypatch.setattr(api.clock, "monotonic", lambda: now)
    api.store.before = hold
    slow = asyncio.create_task(api.post(f"{CORE}/secrets", core("Secret", "slow")))
    await arrived.wait()
    await api.delete(f"{CORE}/secrets/first")
    assert await used(api) == "1"
    await api.post(f"{CORE}/secrets", core("Secret", "second"))
    await api.post(f"{CORE}/secrets", core("Secret", "third"), expect=403)
    allowed.set()
    await slow


async def test_the_charge_of_a_write_that_failed_is_given_back_in_the_end(api):
    await quota_of_two_with_one_used(api)
    await api.post(f"{CORE}/secrets", core("Secret", "first"), expect=409)
    await api.delete(f"{CORE}/secrets/first")
    await idle(api)
    api.clock.advance(5)

    async def is_given_back():
        return await used(api) == "0"

    await eventually(is_given_back)


@pytest.mark.parametrize("placement", [{}, {"schedulerName": "nobody"}], ids=["bound", "unbound"])
async def test_a_delete_that_failed_between_its_two_writes_is_finished(api, placement):
    async def fail_once(key, value):
        if key == "pods/default/web" and value is None:
            del api.store.before
            raise UnavailableError("on purpose")

    await api.post(f"{CORE}/pods", bare_pod("web", **placement))
    await idle(api)
    api.store.before = fail_once
    await api.delete(f"{CORE}/pods/web", gracePeriodSeconds=0, expect=503)
    api.clock.advance(30)

    async def is_gone():
        return not (await api.get(f"{CORE}/pods"))["items"]

    await eventually(is_gone)


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_pod_keeps_its_address_while_its_status_cannot_be_stored(api, restarts):
    refused = asyncio.Event()

    async def refuse(key, value):
        if key == "pods/default/first" and b"podIP" in value:
            refused.set()
            raise UnavailableError("on purpose")

    node = {"name": "tiny", "labels": {"apiserver.test/simulated": "true"}}
    # The range has one address.
    await api.post("/api/v1/nodes", {"metadata": node, "spec": {"podCIDRs": ["10.200.0.0/30"]}})
    await status_with(api, "/api/v1/nodes/tiny", "conditions")
    api.store.before = refuse
    await api.post(f"{CORE}/pods", bare_pod("first", nodeName="tiny"))
    await refused.wait()
    if restarts:
        await api.server.restart()
    await api.post(f"{CORE}/pods", bare_pod("second", nodeName="tiny"))
    await status_with(api, f"{CORE}/pods/second", "hostIP")
    del api.store.before
    assert await status_with(api, f"{CORE}/pods/first", "podIP") == "10.200.0.2"
    assert "podIP" not in (await api.get(f"{CORE}/pods/second"))["status"]


async def test_a_load_balancers_address_is_kept_for_a_write_that_may_yet_be_stored(api):
    late = []

    async def lose(key, value):
        if key.endswith("default/first") and b"192.0.2." in value and key.startswith("services/specs"):
            late.append(value)
            raise OutcomeUnknownError("on purpose")

    api.store.before = lose
    spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    await api.post(f"{CORE}/services", core("Service", "first", spec=spec))
    await eventually(lambda: late)
    await api.post(f"{CORE}/services", core("Service", "second", spec=spec))
    balancer = await status_with(api, f"{CORE}/services/second", "loadBalancer")
    assert balancer["ingress"][0]["ip"] == "192.0.2.3"
    assert all(b'"192.0.2.2"' in value for value in late)


async def test_a_term_has_ended_whole_before_the_next_begins(api):
    story = []
    may_stop = asyncio.Event()
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{election.NAMESPACE}/leases/{election.NAME}"

    @asynccontextmanager
    async def work(context):
        story.append("started")
        yield
        story.append("stopping")
        await may_stop.wait()
        story.append("stopped")

    candidate = election._Candidate(api.server.context, work)
    await candidate.step()
    await api.patch(lease, {"spec": {"holderIdentity": ""}})
    cut_short = asyncio.create_task(candidate.step())
    await eventually(lambda: "stopping" in story)
    cut_short.cancel()
    await asyncio.wait([cut_short])
    may_stop.set()
    await candidate.step()
    assert story == ["started", "stopping", "stopped", "started"]
    await candidate.resign()
