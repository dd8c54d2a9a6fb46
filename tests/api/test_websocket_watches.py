import base64
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.support.api import connection_settings
from tests.support.objects import CONFIGMAPS, configmap
from tests.support.waiting import eventually

ORIGIN = "http://example.test"


@asynccontextmanager
async def watching(api, *, query="", headers=None, **options):
    settings = connection_settings(api.kubeconfig)
    url = settings["base_url"] + api.fill(CONFIGMAPS) + "?watch=1" + query
    headers = {**settings["headers"], **(headers or {})}
    headers = {name: value for name, value in headers.items() if value}
    dialled = socket.socket()
    try:
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(socket_factory=lambda _: dialled)) as session,
            session.ws_connect(url, headers=headers, ssl=settings["verify"], **options) as websocket,
        ):
            yield websocket
    finally:
        # aiohttp does not wait for TLS to shut down.
        await eventually(lambda: dialled.fileno() < 0)


def as_subprotocol(token):
    return "base64url.bearer.authorization.k8s.io." + base64.urlsafe_b64encode(token.encode()).decode().rstrip("=")


async def test_each_event_is_a_text_message(api):
    await api.post(CONFIGMAPS, configmap("a"))
    await api.post(CONFIGMAPS, configmap("b"))
    async with watching(api, origin=ORIGIN) as websocket:
        events = [json.loads(await websocket.receive_str()) for _ in range(2)]
        await websocket.send_str("ignored")
        await api.delete(CONFIGMAPS + "/a")
        events.append(json.loads(await websocket.receive_str()))
    seen = [(event["type"], event["object"]["metadata"]["name"]) for event in events]
    assert sorted(seen) == [("ADDED", "a"), ("ADDED", "b"), ("DELETED", "a")]


async def test_protobuf_comes_without_lengths_and_a_timeout_closes(api):
    await api.post(CONFIGMAPS, configmap("a"))
    await api.post(CONFIGMAPS, configmap("b"))
    accept = {"Accept": "application/vnd.kubernetes.protobuf"}
    async with watching(api, query="&timeoutSeconds=1", headers=accept, origin=ORIGIN) as websocket:
        assert [message.data[:7] async for message in websocket] == [b"\n\x05ADDED"] * 2


async def test_a_browser_signs_in_by_a_subprotocol(api):
    token = connection_settings(api.kubeconfig)["headers"]["Authorization"].removeprefix("Bearer ")
    offered = [as_subprotocol(token), "base64.binary.k8s.io"]
    async with watching(api, headers={"Authorization": ""}, origin=ORIGIN, protocols=offered) as websocket:
        assert websocket.protocol == "base64.binary.k8s.io"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, 403),
        ({"origin": ORIGIN, "protocols": ["a", "b"]}, 400),
        ({"origin": ORIGIN, "protocols": [as_subprotocol("wrong"), "a"], "headers": {"Authorization": ""}}, 401),
    ],
    ids=["no origin", "two subprotocols", "wrong token"],
)
async def test_a_bad_handshake_is_refused(api, options, status):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        async with watching(api, **options):
            pass
    assert refusal.value.status == status
