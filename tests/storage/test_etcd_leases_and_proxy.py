import asyncio
import json

import pytest

from apiserver.storage.protocol import ConflictError
from tests.support.etcd import running_etcd, running_proxy
from tests.support.serving import served

EVENTS = "/api/v1/namespaces/default/events"


@pytest.fixture(scope="module", params=["etcd", "etcd-3.4"])
def etcd(request, tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd"), name=request.param) as etcd:
        yield etcd


def leases(etcd):
    return set(etcd.ctl("lease", "list").decode().split()[3:])


async def test_a_key_has_one_lease_from_its_create_to_its_delete(etcd, opened):
    store = await opened(etcd=etcd.config())
    before = leases(etcd)
    revision = await store.put("events/a", b"0", expected=0, ttl=3600)
    (lease,) = leases(etcd) - before
    for stale in (0, revision - 1):
        with pytest.raises(ConflictError):
            await store.put("events/a", b"lost", expected=stale, ttl=3600)
    with pytest.raises(ConflictError):
        await store.delete("events/a", expected=revision - 1)
    for _ in range(5):
        revision = await store.put("events/a", b"more", expected=revision, ttl=3600)
    assert leases(etcd) - before == {lease}
    assert b"events/a" in etcd.ctl("lease", "timetolive", "--keys", lease)
    await store.delete("events/a", expected=revision)
    assert leases(etcd) == before


async def test_racing_creates_leave_one_lease_and_a_lost_lease_is_replaced(etcd, opened):
    store = await opened(etcd=etcd.config())
    before = leases(etcd)
    await asyncio.gather(*(store.put("events/a", b"", expected=0, ttl=3600) for _ in range(5)), return_exceptions=True)
    (lease,) = leases(etcd) - before
    etcd.ctl("lease", "revoke", lease)
    await store.put("events/a", b"again", expected=0, ttl=3600)
    assert (await store.get("events/a"))[0].value == b"again"
    assert len(leases(etcd) - before) == 1


async def test_a_lease_that_another_writer_shares_is_left_alone(etcd, opened):
    store = await opened(etcd=etcd.config(prefix="/shared"))
    lease = etcd.ctl("lease", "grant", 3600).split()[1].decode()
    written = [json.loads(etcd.ctl("put", f"/shared/events/{name}", "x", "--lease", lease, "-wjson")) for name in "ab"]
    await store.delete("events/a", expected=written[0]["header"]["revision"])
    assert (await store.get("events/b"))[0].value == b"x"


async def test_two_servers_work_behind_a_grpc_proxy(etcd):
    with running_proxy(etcd) as url:
        config = etcd.config(endpoints=(url,))
        async with served(etcd=config) as first, served(etcd=config) as second:
            watch = await second.watch(EVENTS)
            await first.post(EVENTS, {"metadata": {"name": "a"}, "involvedObject": {"namespace": "default"}})
            await first.patch(EVENTS + "/a", {"count": 2})
            assert [event["count"] for event in (await second.get(EVENTS))["items"]] == [2]
            await first.delete(EVENTS + "/a")
            assert [kind for kind, _ in await watch.take(3)] == ["ADDED", "MODIFIED", "DELETED"]
