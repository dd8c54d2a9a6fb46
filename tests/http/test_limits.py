import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from apiserver.endpoints import protocol, unfinished_heads
from tests.support.objects import CONFIGMAPS, PODS, configmap
from tests.support.serving import served

YAML = {"Content-Type": "application/yaml"}
CREATE = b"POST /api/v1/namespaces/default/configmaps HTTP/1.1\r\nHost: localhost\r\n"


async def exchange(api, sent):
    """The start of the answer, or nothing if the server closes the connection."""
    reader, writer = await asyncio.open_connection(api.http.base_url.host, api.http.base_url.port)
    writer.write(sent)
    first = await reader.read(4096)
    writer.transport.abort()
    return first


async def test_oversized_input_is_refused():
    async with served() as api:
        await api.post(CONFIGMAPS, configmap("a"))
        await api.post(CONFIGMAPS, configmap("b", text="x" * 4 * 2**20), expect=413)
        await api.post(
            PODS, {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "x" * 2**21}]}}, expect=413
        )
        await api.post(CONFIGMAPS, "[" * 100_000, expect=400)
        await api.post(CONFIGMAPS, "- " * 100_000, headers=YAML, expect=400)
        laughs = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 20))
        await api.post(CONFIGMAPS, laughs, headers=YAML, expect=400)
        await api.patch(
            CONFIGMAPS + "/a", [{"op": "test", "path": "/kind", "value": "ConfigMap"}] * 10_001, "json", expect=413
        )
        doubling = [{"op": "copy", "from": "/metadata", "path": f"/metadata/{n}"} for n in range(60)]
        await api.patch(CONFIGMAPS + "/a", doubling, "json", expect=422)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"GET /api/v1/pods?labelSelector=" + b"a," * 70_000 + b"a HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        (b"GET /version?" + b"a=b&" * 1001 + b" HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 1001 + b"\r\n", 431),
        (b"GET /" + b"a" * 2**21, 431),
        (b"GET / HTTP/1.1\r\n" + (b"a: " + b"b" * 4000 + b"\r\n") * 900, 431),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\na: " + b"b" * 2**20 + b"\r\n\r\n", 431),
        (b"GET /version HTTP/1.1\r\nHost: localhost\r\na: " + b"b" * 10**6 + b"\r\n\r\n", 200),
        (b"GET /version HTTP/1.1\r\nHost: loc", 408),
        (CREATE + b"Content-Length: 4000000\r\n\r\n", 413),
        (CREATE + b"Transfer-Encoding: chunked\r\n\r\n400000\r\n" + b"a" * 2**22, 413),
        (CREATE + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"GET /version HTTP/1.1\r\nHost: rebound.example.test\r\n\r\n", 403),
        (b"GET /version HTTP/1.1\r\nHost: localhost\r\nOrigin: http://example.test\r\n\r\n", 403),
        (CREATE + b"Content-Length: 10\r\n\r\nhalf", 408),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_bad_request_gets_a_status(monkeypatch, sent, status):
    if status == 408:
        monkeypatch.setattr(protocol, "REQUEST_SECONDS", 0)
    async with served() as api:
        assert int((await exchange(api, sent)).split()[1]) == status


async def test_a_malformed_chunk_after_the_head_is_refused_at_once_and_does_nothing(caplog):
    async with served() as api:
        await api.post(CONFIGMAPS, configmap("a"))
        reader, writer = await asyncio.open_connection(api.http.base_url.host, api.http.base_url.port)
        head = f"DELETE {CONFIGMAPS}/a HTTP/1.1\r\nHost: localhost\r\n"
        writer.write(head.encode() + b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n")
        assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
        writer.write(b"zz\r\n")
        answers = await reader.read()
        writer.close()
        assert answers.startswith(b"HTTP/1.1 400 ")
        assert answers.count(b"HTTP/1.1") == 1
        await api.get(CONFIGMAPS + "/a")
    assert not caplog.records


async def test_an_idle_connection_is_closed(monkeypatch):
    monkeypatch.setattr(protocol, "IDLE_SECONDS", 0)
    async with served() as api:
        assert await exchange(api, b"") == b""


async def test_metrics_count_requests_and_show_the_cachers(apiserver, api):
    def value(name, **labels):
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    apiserver.cacher("pods").pause()
    await api.get(PODS)
    await api.watch(PODS)
    samples = [each for family in text_string_to_metric_families(await api.get("/metrics")) for each in family.samples]
    assert value("apiserver_request_total", resource="pods", verb="LIST", code="200") == 1
    assert value("apiserver_request_duration_seconds_count", resource="pods", verb="LIST") == 1
    assert value("apiserver_watch_cache_state", resource="pods", state="paused") == 1
    assert value("apiserver_watch_cache_reads_total", resource="pods", source="storage") == 2
    assert value("apiserver_longrunning_requests", resource="pods") == 1


async def test_readiness_follows_storage_and_liveness_does_not(apiserver, api):
    with apiserver.faults.storage_down():
        assert "[-]etcd failed" in await api.get("/readyz", expect=500)
        await api.get("/livez")
    await api.get("/readyz")


async def test_half_sent_heads_share_a_bound_that_bodies_do_not_count_towards(monkeypatch):
    monkeypatch.setattr(unfinished_heads, "MOST_BYTES", 3000)
    async with served() as api:
        address = (api.http.base_url.host, api.http.base_url.port)
        connections = [await asyncio.open_connection(*address) for _ in range(2)]
        for _, writer in connections:
            writer.write(b"GET /version HTTP/1.1\r\nHost: localhost\r\na: " + b"b" * 2000)
            await api.get("/version")
        (oldest, oldest_writer), (newest, newest_writer) = connections
        assert await oldest.read() == b""
        await api.post(CONFIGMAPS, configmap("large", text="x" * 10**6))
        newest_writer.write(b"\r\n\r\n")
        assert (await newest.readline()).split()[1] == b"200"
        oldest_writer.close()
        newest_writer.close()
