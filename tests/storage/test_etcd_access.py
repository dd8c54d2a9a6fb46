"""TLS, users and permissions on etcd, and what a server leaves there."""

import asyncio
import ssl
from dataclasses import replace

import pytest

from apiserver.clock import Clock
from apiserver.config import StartupError
from apiserver.storage.etcd import cluster
from apiserver.storage.protocol import COMPACTION_SECONDS, CompactedError, UnavailableError
from tests.support.certificates import write_certificates
from tests.support.etcd import running_etcd
from tests.support.objects import CONFIGMAPS, configmap, names, version
from tests.support.serving import served
from tests.support.waiting import eventually

ROOT = "--user=root:rootword"


@pytest.fixture(params=["etcd", "etcd-3.4"])
def guarded(request, tmp_path):
    """An etcd whose user `tenant` may use only /registry/."""
    with running_etcd(tmp_path, name=request.param) as etcd:
        for command in [
            "user add root:rootword",
            "user grant-role root root",
            "user add tenant:secret",
            "role add tenant",
            "role grant-permission tenant --prefix readwrite /registry/",
            "user grant-role tenant tenant",
            "auth enable",
        ]:
            etcd.ctl(*command.split())
        etcd.tenant = etcd.config(prefix="/registry", user="tenant", password="secret")
        yield etcd


async def test_tls_with_a_client_certificate(tmp_path, opened, monkeypatch):
    ca_file, cert_file, key_file = write_certificates(tmp_path / "ours")
    other_authority, *other_pair = write_certificates(tmp_path / "other")
    flags = f"--trusted-ca-file={ca_file}", f"--cert-file={cert_file}", f"--key-file={key_file}", "--client-cert-auth"
    tls = ssl.create_default_context(cafile=ca_file)
    tls.load_cert_chain(cert_file, key_file)
    with running_etcd(tmp_path, *flags, tls=tls) as etcd:
        config = etcd.config(ca_file=ca_file, cert_file=cert_file, key_file=key_file)
        async with served(etcd=config) as api:
            await api.post(CONFIGMAPS, configmap("a"))
            assert names(await api.get(CONFIGMAPS)) == ["a"]
        monkeypatch.setattr(cluster, "CALL_SECONDS", 0.3)
        for mistake in [
            {"ca_file": other_authority},
            {"cert_file": None, "key_file": None},
            dict(zip(("cert_file", "key_file"), other_pair, strict=True)),
        ]:
            with pytest.raises(StartupError, match=f"^storage is unavailable: etcd at {etcd.url}: .*$"):
                await opened(etcd=replace(config, **mistake))


async def test_users(guarded, opened):
    for mistake, message in [
        ({"user": ""}, "wants a user"),
        ({"password": "wrong"}, "authentication failed"),
        ({"prefix": "/other"}, "permission denied"),
    ]:
        with pytest.raises(StartupError, match=message):
            await opened(etcd=replace(guarded.tenant, **mistake))

    store = await opened(etcd=guarded.tenant)
    # A new password ends the user's tokens, even if it is the same.
    guarded.ctl(ROOT, "user", "passwd", "--interactive=false", "tenant", stdin=b"secret\n")
    revision = await store.put("pods/a", b"", expected=0)
    guarded.ctl(ROOT, "user", "revoke-role", "tenant", "tenant")
    with pytest.raises(UnavailableError, match="permission denied"):
        await store.get("pods/a")
    guarded.ctl(ROOT, "user", "grant-role", "tenant", "tenant")
    guarded.kill()
    guarded.start()
    assert (await store.get("pods/a"))[0].revision == revision
    assert (await store.range("pods/z", "pods/a")).count == 0


async def test_a_user_is_harmless_where_etcd_has_none(opened, shared_etcd):
    store = await opened(etcd=shared_etcd.config(user="tenant", password="secret"))
    assert await store.put("pods/a", b"", expected=0) == await store.revision()


async def test_a_user_confined_to_the_prefix_gets_consistent_reads(guarded):
    async with served(etcd=guarded.tenant) as api, served(etcd=guarded.tenant, read_only=True) as reader:
        events = await api.watch(CONFIGMAPS)
        await api.post(CONFIGMAPS, configmap("a"))
        guarded.ctl(ROOT, "put", "/elsewhere", "x")
        assert names(listing := await reader.get(CONFIGMAPS)) == ["a"]
        assert reader.last.headers["X-Served-By"] == "storage"

        assert int(version(await api.get(CONFIGMAPS))) == int(version(listing)) + 1
        assert api.last.headers["X-Served-By"] == "cache"
        assert int(version(await api.get(CONFIGMAPS))) == int(version(listing)) + 1
        await api.post(CONFIGMAPS, configmap("b"))
        assert await events.take(2) == [("ADDED", "a"), ("ADDED", "b")]


async def test_servers_take_turns_to_compact(tmp_path):
    with running_etcd(tmp_path) as etcd:
        clocks, config = (Clock(), Clock()), etcd.config()
        async with served(etcd=config, clock=clocks[0]) as one, served(etcd=config, clock=clocks[1]) as other:
            stores = one.registry.store, other.registry.store
            start = await stores[0].revision()

            async def round_of(number):
                clocks[number].advance(COMPACTION_SECONDS)
                await eventually(lambda: all(timer.due > clocks[number].monotonic() for timer in clocks[number].timers))
                await eventually(lambda: not any(task.get_name() == "etcd compaction" for task in asyncio.all_tasks()))
                return await stores[0].revision() - start

            # The second server lets its turn pass, and takes over only once the first has missed one.
            assert [await round_of(number) for number in (0, 1, 1, 0)] == [1, 1, 2, 2]
            assert int(etcd.ctl("get", "compact_rev_key", "--print-value-only")) == start + 1
            await eventually(lambda: stores[0].compacted == stores[1].compacted == start + 1)
            with pytest.raises(CompactedError):
                await stores[0].range("pods/", "pods0", revision=start)


async def test_read_only_neither_writes_nor_compacts(shared_etcd, clock):
    config = shared_etcd.config()
    async with served(etcd=config) as api:
        last = version(await api.post(CONFIGMAPS, configmap("a")))
    async with served(etcd=config, clock=clock, read_only=True) as api:
        await api.post(CONFIGMAPS, configmap("b"), expect=403)
        await api.delete(f"{CONFIGMAPS}/a", expect=403)
        for _ in range(3):
            clock.advance(COMPACTION_SECONDS)
            assert version(await api.get(CONFIGMAPS)) == last
        with pytest.raises(UnavailableError, match="read-only"):
            await api.registry.store.put("pods/a", b"", expected=0)
