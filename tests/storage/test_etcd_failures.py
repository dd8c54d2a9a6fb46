"""etcd's bad days. Each gives a clear Status and a log line, and passes without a restart."""

import asyncio
import logging
from contextlib import aclosing
from pathlib import Path

import pytest

from apiserver.cacher.states import State
from apiserver.config import EtcdConfig, StartupError
from apiserver.storage.etcd import cluster, watches
from apiserver.storage.etcd.member import Member
from apiserver.storage.protocol import CompactedError, OutcomeUnknownError
from tests.support.etcd import reserved_port, running_etcd
from tests.support.objects import CONFIGMAPS, PODS, configmap, names, pod, version
from tests.support.proxy import linked
from tests.support.serving import served
from tests.support.stores import changes_until
from tests.support.waiting import eventually


@pytest.fixture
def impatient(monkeypatch):
    """Call it to set how soon calls to etcd give up."""
    return lambda seconds=0.3: monkeypatch.setattr(cluster, "CALL_SECONDS", seconds)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"endpoints": ("ftp://127.0.0.1",)}, "not an etcd URL"),
        ({"endpoints": ("http://127.0.0.1:port",)}, "not an etcd URL"),
        ({"endpoints": ("",)}, "not an etcd URL"),
        ({"endpoints": ("http://me:secret@127.0.0.1:{port}",)}, "^an etcd URL cannot hold a user: use --etcd-user$"),
        ({"endpoints": ("http://127.0.0.1:{port}",), "ca_file": Path(__file__)}, "does not use TLS"),
        ({"ca_file": Path(__file__)}, "holds no PEM certificate"),
        ({"ca_file": Path(__file__).with_name("absent.crt")}, "cannot read"),
        ({"cert_file": Path(__file__), "key_file": Path(__file__)}, "not a PEM certificate and its key"),
        ({}, "^storage is unavailable: etcd at 127.0.0.1:.*refused.*$"),
    ],
)
async def test_a_bad_address_is_one_line_at_start(opened, impatient, settings, message):
    impatient()
    with reserved_port() as port, pytest.raises(StartupError, match=message):
        endpoints = tuple(url.format(port=port) for url in settings.get("endpoints", ["127.0.0.1:{port}"]))
        await opened(etcd=EtcdConfig(**{**settings, "endpoints": endpoints}))


@pytest.mark.parametrize("outage", ["killed", "frozen"])
async def test_with_etcd_down_the_cache_and_watches_hold(tmp_path, impatient, caplog, outage):
    with running_etcd(tmp_path) as etcd:
        async with served(etcd=etcd.config()) as api:
            await api.post("/debug/cachers/pods/pause", None)
            created = await api.post(CONFIGMAPS, configmap("before"))
            await api.get(CONFIGMAPS)
            cached = await api.watch(CONFIGMAPS, resourceVersion=version(created))
            uncached = await api.watch(PODS, resourceVersion=version(created))
            (etcd.kill if outage == "killed" else etcd.freeze)()
            impatient()
            assert "storage is unavailable" in (await api.get(CONFIGMAPS, expect=503))["message"]
            await api.get(PODS, resourceVersion=0, expect=503)
            await api.post(CONFIGMAPS, configmap("during"), expect=503)
            await api.get("/readyz", expect=500)
            assert names(await api.get(CONFIGMAPS, resourceVersion=0)) == ["before"]
            assert f"etcd at {etcd.url}" in caplog.text

            impatient(30)
            await asyncio.to_thread(etcd.start if outage == "killed" else etcd.thaw)
            await api.post(CONFIGMAPS, configmap("after"))
            await api.post(PODS, pod("after"))
            assert await cached.take(1) == await uncached.take(1) == [("ADDED", "after")]


async def test_calls_and_the_watch_move_to_an_endpoint_that_answers(opened, shared_etcd):
    async with linked(shared_etcd.port) as dead, linked(shared_etcd.port) as first, linked(shared_etcd.port) as second:
        dead.cut()
        store = await opened(etcd=shared_etcd.config(endpoints=(dead.url, first.url, second.url)))
        created = await store.put("pods/a", b"1", expected=0)
        async with aclosing(store.watch("pods/", created - 1)) as batches:
            await changes_until(batches, created)
            first.stall()
            assert (await store.range("pods/", "pods0")).count == 1
            updated = await store.put("pods/a", b"2", expected=created)
            assert [change.value for change in await changes_until(batches, updated)] == [b"2"]
        await store.close()


async def test_a_write_whose_answer_is_lost_is_unknown_and_not_sent_again(opened, shared_etcd):
    async with linked(shared_etcd.port) as link:
        config = shared_etcd.config(endpoints=(link.url, shared_etcd.url))
        store, other = await opened(etcd=config), await opened(etcd=shared_etcd.config(prefix=config.prefix))
        start = await store.revision()
        link.stall_answers()
        write = asyncio.create_task(store.put("pods/a", b"1", expected=0))

        async def is_stored():
            return (await other.get("pods/a"))[0]

        await eventually(is_stored)
        link.cut()
        with pytest.raises(OutcomeUnknownError):
            await write
        assert await store.revision() == start + 1
        await store.close()


async def test_a_revision_missing_from_the_stream_is_noticed(opened, shared_etcd, monkeypatch):
    store, watch = await opened(etcd=shared_etcd.config()), Member.watch
    start = await store.revision()
    for name in "abc":
        await store.put(f"pods/{name}", b"", expected=0)

    async def lossy(*arguments):
        async with aclosing(watch(*arguments)) as responses:
            async for response in responses:
                del response.events[-2:-1]
                yield response

    monkeypatch.setattr(Member, "watch", lossy)
    async with aclosing(store.follow(start)) as batches:
        with pytest.raises(CompactedError):
            await changes_until(batches, start + 3)


async def test_a_slow_watch_catches_up_by_itself(opened, shared_etcd, monkeypatch):
    monkeypatch.setattr(watches, "_LOG_BYTES", 2000)
    store = await opened(etcd=shared_etcd.config())
    start = await store.revision()
    async with aclosing(store.watch("pods/", start)) as slow, aclosing(store.watch("pods/", start)) as quick:
        await changes_until(slow, await store.put("pods/first", b"", expected=0))
        for number in range(20):
            await changes_until(quick, last := await store.put(f"pods/{number}", b"", expected=0))
        assert [change.key for change in await changes_until(slow, last)] == [f"pods/{n}" for n in range(20)]


@pytest.mark.parametrize("name", ["etcd", "etcd-3.4"])
async def test_out_of_space(tmp_path, caplog, name):
    caplog.set_level(logging.INFO)
    with running_etcd(tmp_path, "--quota-backend-bytes=2000000", "--backend-batch-limit=1", name=name) as etcd:
        async with served(etcd=etcd.config()) as api:
            await api.post(CONFIGMAPS, configmap("large"))
            for number in range(100):
                body = configmap("large", text=str(number) * 200_000)
                if not (await api.http.put(api.fill(f"{CONFIGMAPS}/large"), json=body)).is_success:
                    break
            refusal = await api.put(f"{CONFIGMAPS}/large", configmap("large", text="x" * 900_000), expect=507)
            assert "database space exceeded" in refusal["message"] and "out of space" in caplog.text
            listing = await api.get(CONFIGMAPS)
            assert names(listing) == ["large"]

            etcd.ctl("compact", "--physical", version(listing))
            etcd.ctl("defrag")
            etcd.ctl("alarm", "disarm")
            await api.post(CONFIGMAPS, configmap("after"))
            assert "takes writes again" in caplog.text


async def test_an_object_that_etcd_finds_too_large_is_413(tmp_path):
    with running_etcd(tmp_path, "--max-request-bytes=100000") as etcd:
        async with served(etcd=etcd.config()) as api:
            for size in (200_000, 900_000):
                await api.post(CONFIGMAPS, configmap("large", text="x" * size), expect=413)


@pytest.mark.parametrize("writes_since", [0, 5], ids=["behind", "overtaken"])
async def test_a_restore_from_an_older_snapshot(tmp_path, caplog, writes_since):
    with running_etcd(tmp_path) as etcd:
        async with linked(etcd.port) as link, served(etcd=etcd.config(endpoints=(link.url,))) as api:
            await api.post(CONFIGMAPS, configmap("kept"))
            etcd.ctl("snapshot", "save", tmp_path / "snapshot")
            events = await api.watch(CONFIGMAPS)
            for name in ("undone-1", "undone-2", "undone-3"):
                await api.post(CONFIGMAPS, configmap(name))
            await events.take(4)

            link.cut()
            etcd.kill()
            await asyncio.to_thread(etcd.restore, tmp_path / "snapshot")
            await asyncio.to_thread(etcd.start)
            for _ in range(writes_since):
                etcd.ctl("put", "/elsewhere", "x")
            link.mend()

            assert names(await api.get(CONFIGMAPS)) == ["kept"]
            assert (await events.next())["object"]["code"] == 410
            assert "restored" in caplog.text
            await api.post(CONFIGMAPS, configmap("undone-1"))
            cacher = api.registry.find_cacher("configmaps")
            await eventually(lambda: cacher.state is State.READY and not cacher.feed.trouble)
            assert names(await api.get(CONFIGMAPS)) == ["kept", "undone-1"]
            assert api.last.headers["X-Served-By"] == "cache"
            assert caplog.text.count("listing again") == 1
            assert api.registry.last_written <= await api.registry.store.revision()


@pytest.mark.parametrize("value", [b"{not json", b"k8s\0\xff\xff", b"k8s:enc:aescbc:v1:key:\x01", b""])
async def test_a_value_that_cannot_be_decoded_fails_its_own_resource_until_it_is_gone(shared_etcd, caplog, value):
    async with served(etcd=shared_etcd.config()) as api:
        await api.post(CONFIGMAPS, configmap("good"))
        revision = await api.registry.store.put("configmaps/default/bad", value, expected=0)
        assert "configmaps/default/bad" in (await api.get(CONFIGMAPS, expect=500))["message"]
        await eventually(lambda: "configmaps/default/bad" in caplog.text)
        await api.get(f"{CONFIGMAPS}/good")
        await api.post(PODS, pod("unaffected"))
        await api.registry.store.delete("configmaps/default/bad", expected=revision)
        assert names(await api.get(CONFIGMAPS)) == ["good"]
        await eventually(lambda: api.registry.find_cacher("configmaps").state is State.READY)
