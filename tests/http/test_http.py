"""HTTP itself, over a bare socket."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from apiserver.cacher import watch
from apiserver.endpoints import listener, protocol, response_writer
from apiserver.endpoints.negotiation import PROTOBUF
from apiserver.storage.embedded import EmbeddedStore
from apiserver.turns import in_a_thread
from tests.support.api import TABLE, connection_settings
from tests.support.objects import CONFIGMAPS, configmap
from tests.support.serving import served
from tests.support.waiting import eventually

PATH = CONFIGMAPS.replace("{ns}", "default")


def message(line, *headers, body=""):
    length = [f"Content-Length: {len(body)}"] if body else []
    return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, *length, "", body]).encode()


@asynccontextmanager
async def socket_to(api, tls=None):
    reader, writer = await asyncio.open_connection(api.http.base_url.host, api.http.base_url.port, ssl=tls)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()
        await asyncio.sleep(0)


async def answer(reader):
    status, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    length = int(dict(header.split(": ", 1) for header in headers).get("Content-Length", 0))
    return int(status.split()[1]), json.loads(await reader.readexactly(length) or "null")


async def ask(api, sent):
    async with socket_to(api) as (reader, writer):
        writer.write(sent)
        return await answer(reader)


@pytest.mark.parametrize("offered", ["h2c", "websocket", "SPDY/3.1"])
async def test_a_request_that_offers_an_upgrade_keeps_its_body(offered):
    async with served() as api:
        await api.post(CONFIGMAPS, configmap("a"))
        offer = ("Connection: Upgrade, HTTP2-Settings", f"Upgrade: {offered}", "HTTP2-Settings: AAMAAABkAAQCAAAAAAIA")
        status, _ = await ask(api, message(f"DELETE {PATH}/a", *offer, body='{"dryRun":["All"]}'))
        assert status == 200
        await api.get(CONFIGMAPS + "/a")


async def test_a_target_may_be_in_absolute_form():
    async with served() as api:
        status, found = await ask(api, message("GET http://localhost/api/v1/namespaces?limit=1"))
        assert (status, len(found["items"])) == (200, 1)


async def test_the_first_of_several_accept_headers_counts():
    async with served() as api:
        _, found = await ask(api, message(f"GET {PATH}", f"Accept: {TABLE['Accept']}", "Accept: application/json"))
        assert found["kind"] == "Table"


async def test_a_request_needs_a_host_from_http_1_1_on():
    async with served() as api:
        status, refusal = await ask(api, b"GET /version HTTP/1.1\r\n\r\n")
        assert (status, refusal["kind"]) == (400, "Status")
        assert "Host" in refusal["message"]
        assert (await ask(api, b"GET /version HTTP/1.0\r\n\r\n"))[0] == 200


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (message(f"GET {PATH}/?"), 400),
        (message(f"GET {PATH}/%ff"), 404),
        (message(f"GET {PATH}?labelSelector=%ff%zz").replace(b"%zz", b"\xff"), 400),
        (message(f"GET {PATH}", "Accept: ?"), 406),
        (message(f"POST {PATH}", "User-Agent: ?", body='{"metadata":{"name":"a"}}'), 201),
    ],
    ids=["path", "escape", "query", "accept", "agent"],
)
async def test_bytes_that_are_not_utf_8_do_no_harm(sent, status):
    async with served() as api:
        assert (await ask(api, sent.replace(b"?\r", b"\xff\r").replace(b"? ", b"\xff ")))[0] == status


async def test_a_body_is_asked_for_only_once_its_sender_is_authorized(api):
    settings = connection_settings(api.kubeconfig)
    waiting = ("Expect: 100-continue", "Content-Length: 25")
    admin = f"Authorization: {settings['headers']['Authorization']}"
    for headers, status in [((), 401), ((admin, "Impersonate-User: ada"), 403), ((admin,), 100)]:
        async with socket_to(api, settings["verify"]) as (reader, writer):
            writer.write(message(f"POST {PATH}", *waiting, *headers))
            assert (await answer(reader))[0] == status
            if status == 100:
                writer.write(b'{"metadata":{"name":"a"}}')
                assert (await answer(reader))[0] == 201


async def test_only_the_latest_refused_bodies_are_waited_for(monkeypatch):
    monkeypatch.setattr(protocol, "LINGER_SECONDS", 3600)
    monkeypatch.setattr(listener, "_MOST_DRAINING", 2)
    async with served() as api, AsyncExitStack() as stack:
        sockets = [await stack.enter_async_context(socket_to(api)) for _ in range(3)]
        for reader, writer in sockets:
            writer.write(message("POST /api/v1/nothing", "Content-Length: 2"))
            assert (await answer(reader))[0] == 404
        assert await sockets[0][0].read() == b""
        writer.write(b"{}" + message("GET /version"))
        assert (await answer(reader))[0] == 200


async def test_pipelined_requests_are_answered_in_order():
    async with served() as api, socket_to(api) as (reader, writer):
        writer.write(message(f"POST {PATH}", body='{"metadata":{"name":"a"}}') + message(f"GET {PATH}/a") * 50)
        assert [(await answer(reader))[0] for _ in range(51)] == [201] + [200] * 50


async def test_each_request_on_a_connection_is_answered_by_its_own_headers_and_query(api):
    admin = f"Authorization: {api.http.headers['Authorization']}"
    line = "GET /api/v1/namespaces/default"

    async def send(sent):
        writer.write(sent)
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        body = await reader.readexactly(int(head.partition("Content-Length: ")[2].partition("\r")[0]))
        return int(head.split()[1]), body[:2]

    async with socket_to(api, connection_settings(api.kubeconfig)["verify"]) as (reader, writer):
        for _ in range(2):
            assert await send(message(line, admin)) == (200, b'{"')
            assert await send(message(f"{line}?pretty=1", admin)) == (200, b"{\n")
            assert await send(message(line, admin)) == (200, b'{"')
            assert await send(message(line, admin, f"Accept: {PROTOBUF}")) == (200, b"k8")
            assert await send(message(line, admin, "Impersonate-User: ada")) == (403, b'{"')
            assert await send(message(line)) == (401, b'{"')


async def test_a_connection_lasts_through_a_head_and_a_refusal_until_its_client_ends_it():
    async with served() as api, socket_to(api) as (reader, writer):
        writer.write(message("HEAD /apis") + message(f"GET {PATH}/absent") + message("GET /version"))
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200 OK\r\n")
        assert [(await answer(reader))[0] for _ in range(2)] == [404, 200]
        writer.write(message("GET /version", "Connection: close"))
        assert (await answer(reader))[0] == 200
        assert await reader.read() == b""


async def test_a_commit_outlasts_its_client_and_a_watch_does_not(monkeypatch):
    committing, may_go_on = asyncio.Event(), asyncio.Event()
    put = EmbeddedStore.put

    async def slow_put(*arguments, **options):
        committing.set()
        await may_go_on.wait()
        return await put(*arguments, **options)

    async with served() as api:
        watchers = api.registry.find_cacher("configmaps").watchers
        before = len(watchers)
        monkeypatch.setattr(EmbeddedStore, "put", slow_put)
        async with socket_to(api) as (_, watcher), socket_to(api) as (_, writer):
            watcher.write(message(f"GET {PATH}?watch=1"))
            writer.write(message(f"POST {PATH}", body='{"metadata":{"name":"a"}}'))
            await committing.wait()
            await eventually(lambda: len(watchers) > before)
        await eventually(lambda: len(watchers) == before)
        may_go_on.set()
        await api.get(CONFIGMAPS)
        await api.get(CONFIGMAPS + "/a")


@pytest.mark.parametrize("size", [None, 10, 100_000], ids=["no event", "a small one", "a large one"])
async def test_a_watch_begins_with_its_head_whatever_follows(size):
    async with served() as api, socket_to(api) as (reader, writer):
        if size:
            await api.post(PATH, {"metadata": {"name": "a"}, "data": {"key": "x" * size}})
        writer.write(message(f"GET {PATH}?watch=1&fieldSelector=metadata.name=a"))
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200 ")
        assert b"Transfer-Encoding: chunked" in head
        assert b"Content-Length" not in head
        if not size:
            await api.post(PATH, {"metadata": {"name": "a"}})
        event = json.loads(await reader.readexactly(int(await reader.readline(), 16)))
        assert (event["type"], event["object"]["metadata"]["name"]) == ("ADDED", "a")


async def test_a_client_that_takes_nothing_is_dropped(monkeypatch):
    async with served() as api, socket_to(api) as (_, writer):
        for number in range(16):
            await api.post(CONFIGMAPS, configmap(f"c{number}", text="x" * 10**6))
        watchers = api.registry.find_cacher("configmaps").watchers
        before = len(watchers)
        writer.write(message(f"GET {PATH}?watch=1"))
        await eventually(lambda: len(watchers) > before)
        monkeypatch.setattr(protocol, "STALLED_SECONDS", 0)
        await eventually(lambda: len(watchers) == before)


@pytest.mark.parametrize("start", ["objects", "history", "storage"])
async def test_a_batch_of_events_is_bounded_in_bytes(start):
    async with served() as api, socket_to(api) as (reader, writer):
        revision = (await api.get(CONFIGMAPS))["metadata"]["resourceVersion"]
        for number in range(12):
            await api.post(CONFIGMAPS, configmap(f"c{number}", text="x" * 100_000))
        if start == "storage":
            await api.post("/debug/cachers/configmaps/pause", {})
        writer.write(message(f"GET {PATH}?watch=1&resourceVersion={'' if start == 'objects' else revision}"))
        await answer(reader)
        names = []
        while len(names) < 12:
            size = int(await reader.readline(), 16)
            assert size < watch.BATCH_BYTES + 110_000
            lines = (await reader.readexactly(size + 2)).split()
            names += [json.loads(line)["object"]["metadata"]["name"] for line in lines]
        assert sorted(names) == sorted(f"c{number}" for number in range(12))


@pytest.mark.parametrize("accept", ["application/yaml", "application/json;pretty=1", PROTOBUF, TABLE["Accept"]])
async def test_a_large_object_is_encoded_off_the_event_loop(monkeypatch, accept):
    calls = []
    monkeypatch.setattr(response_writer, "in_a_thread", lambda work: calls.append(work) or in_a_thread(work))
    async with served() as api:
        await api.post(CONFIGMAPS, configmap("a", text="x" * 200_000))
        for path in (PATH, PATH + "/a"):
            calls.clear()
            found = await api.http.get(path, headers={"Accept": accept}, params={"includeObject": "Object"})
            assert b"x" * 200_000 in found.content
            assert calls


async def test_a_watch_over_a_websocket_sees_its_client_leave():
    async with served() as api:
        watchers = api.registry.find_cacher("configmaps").watchers
        before = len(watchers)
        handshake = ("Connection: Upgrade", "Upgrade: websocket", "Origin: http://localhost")
        key = ("Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {'A' * 22}==")
        async with socket_to(api) as (reader, writer):
            writer.write(message(f"GET {PATH}?watch=1", *handshake, *key))
            assert (await answer(reader))[0] == 101
            await eventually(lambda: len(watchers) > before)
        await eventually(lambda: len(watchers) == before)
