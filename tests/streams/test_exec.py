import asyncio
import base64
import hashlib
import json

import aiohttp
import pytest

from tests.support.kubelets import BLOCK
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"
V4 = "v4.channel.k8s.io"
V5 = "v5.channel.k8s.io"


async def test_kubectl_gets_both_outputs_and_the_exit_code(cluster, pod_name, transport):
    result = await cluster.kubectl("exec", pod_name, "--", "say", "a b&c", "oops\n", "9", environment=transport)
    assert result == (9, b"a b&c", "oops\ncommand terminated with exit code 9\n")


async def test_input_reaches_the_command_whole_and_then_ends(cluster, pod_name, transport):
    data = BLOCK * 40
    assert await cluster.kubectl("exec", "-i", pod_name, "--", "cat", stdin=data, environment=transport) == (
        0,
        data,
        "",
    )


async def test_attach_reaches_the_container(cluster, pod_name):
    async with aiohttp.ClientSession(headers=cluster.headers) as session:
        url = f"{cluster.server.url}{PODS}/{pod_name}/attach?stdin=1&stdout=1"
        async with session.ws_connect(url, protocols=[V5], ssl=cluster.tls) as socket:
            await socket.send_bytes(b"\x00knock")
            await socket.send_bytes(b"\xff\x00")
            messages = [message.data async for message in socket]
    assert messages == [b"\x01", b"\x01knock", b'\x03{"metadata":{},"status":"Success"}']


@pytest.mark.parametrize(("command", "why"), [("refuse", "container not found"), ("fail", "executable file not found")])
async def test_kubectl_shows_why_a_command_does_not_run(cluster, pod_name, transport, command, why):
    code, _, error = await cluster.kubectl("exec", pod_name, "--", command, environment=transport)
    assert code == 1
    assert why in error


async def test_a_kubelets_refusal_fails_the_handshake_before_v5_and_is_the_status_from_then_on(websocket, pod_name):
    path = f"{pod_name}/exec?command=refuse&stdout=1"
    with pytest.raises(aiohttp.WSServerHandshakeError, match="500"):
        await websocket(path, V4)
    async with websocket(path, V5) as socket:
        _, status = [message.data async for message in socket]
    assert "container not found" in json.loads(status[1:])["message"]


async def test_the_terminal_is_resized(websocket, pod_name):
    async with websocket(f"{pod_name}/exec?command=size&stdout=1&stderr=1&tty=1", V4, V5) as socket:
        assert socket.protocol == V5
        for part in (b"nonsense}", b'{"Width":80,', b'"height":24}\n'):
            await socket.send_bytes(b"\x04" + part)
        assert [message.data async for message in socket][1] == b"\x0180x24"


@pytest.mark.parametrize(
    "protocols", [(), ("channel.k8s.io",), ("base64.channel.k8s.io",), ("v4.base64.channel.k8s.io",)]
)
async def test_older_protocols(websocket, protocols):
    async with websocket("near/exec?command=say&command=o&command=e&command=3&stdout=1&stderr=1", *protocols) as socket:
        messages = [message.data async for message in socket]
    if "base64" in "".join(protocols):
        messages = [bytes([int(text[0])]) + base64.b64decode(text[1:]) for text in messages]
    assert messages[:3] == [b"\x01", b"\x01o", b"\x02e"]
    if "v4" in "".join(protocols):
        assert json.loads(messages[3][1:])["details"]["causes"] == [{"reason": "ExitCode", "message": "3"}]
    else:
        assert messages[3].startswith(b"\x03command terminated with non-zero exit code")


async def test_an_unknown_protocol_is_refused(websocket):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await websocket("near/exec?command=cat&stdout=1", "v9.channel.k8s.io")
    assert refusal.value.status == 403


async def test_input_is_delivered_after_the_client_has_left(cluster, websocket):
    async with websocket("near/exec?command=digest&stdin=1", V4) as socket:
        await socket.send_bytes(b"\x00" + BLOCK * 80)
    cluster.programs.events["read"].set()
    assert await eventually(lambda: cluster.programs.digests) == [hashlib.sha256(BLOCK * 80).digest()]


async def test_a_client_that_does_not_read_holds_the_command_back_and_ends_it_by_leaving(cluster, pod_name, transport):
    programs = cluster.programs
    kubectl = await cluster.start_kubectl("exec", pod_name, "--", "flood", "16000", environment=transport)
    await eventually(lambda: programs.written)
    before = 0
    while programs.written != before:
        before = programs.written
        await asyncio.sleep(0.2)
    kubectl.kill()
    await kubectl.communicate()
    await programs.events["flood ended"].wait()
    assert programs.written < 2000 * len(BLOCK)


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("near/exec?command=cat&stdout=1", 400, "Upgrade request required"),
        ("near/portforward", 400, "Upgrade request required"),
        ("near/exec?command=cat&stderr=1&tty=1", 400, "you must specify at least 1 of stdin, stdout, stderr"),
        ("near/exec?stdout=1", 400, "you must specify at least one command for the container"),
        ("near/attach?stdout=1&container=other", 400, "container other is not valid for pod near"),
        ("unbound/exec?command=cat&stdout=1", 400, "pod unbound does not have a host assigned"),
        ("unbound/portforward", 400, "pod unbound does not have a host assigned"),
        ("none/exec?command=cat&stdout=1", 404, 'pods "none" not found'),
    ],
)
async def test_refusals(cluster, path, status, message):
    await cluster.add_pod("unbound", "")
    headers = {} if message == "Upgrade request required" else {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
    answer = await cluster.http.post(f"{PODS}/{path}", headers=headers)
    assert (answer.status_code, answer.json()["message"]) == (status, message)
