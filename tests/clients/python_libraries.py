"""Exec, logs and port-forward through each Python library that has them.

Each runs in a process of its own, because some leave their sockets open.
"""

import asyncio
import json
import os
import sys
from contextlib import closing

import pytest

from tests.support.programs import free_ports

KUBECONFIG = os.environ["KUBECONFIG"]


def with_kubernetes():
    from kubernetes import client, config, stream

    with config.new_client_from_config(KUBECONFIG) as connection:
        api = client.CoreV1Api(connection)
        execute = api.connect_get_namespaced_pod_exec
        streams = {"stdin": True, "stdout": True, "stderr": True, "_preload_content": False}
        with closing(stream.stream(execute, "shell", "default", command=["shout", "3"], **streams)) as session:
            session.write_stdin("hello\n")
            session.run_forever()
            assert (session.read_stdout(), session.read_stderr(), session.returncode) == ("HELLO\n", "done\n", 3)

        with pytest.raises(client.ApiException, match="container other is not valid"):
            stream.stream(execute, "shell", "default", command=["shout"], container="other", stdout=True)

        forward = stream.portforward(api.connect_get_namespaced_pod_portforward, "shell", "default", ports="7")
        with closing(forward.socket(7)) as port:
            port.sendall(b"ping\n")
            assert port.recv(5) == b"ping\n"


async def with_kubernetes_asyncio():
    from kubernetes_asyncio import client, config, stream

    settings = client.Configuration()
    await config.load_kube_config(KUBECONFIG, client_configuration=settings)
    async with stream.WsApiClient(settings) as connection:
        api = client.CoreV1Api(connection)
        opening = await api.connect_get_namespaced_pod_exec(
            "shell", "default", command=["shout", "3"], stdin=True, stdout=True, _preload_content=False
        )
        async with opening as session:
            await session.send_bytes(b"\x00hello\n")
            *output, status = [message.data async for message in session]
        assert b"".join(data[1:] for data in output) == b"HELLO\n"
        assert json.loads(status[1:])["details"]["causes"][0]["message"] == "3"

        opening = await api.connect_get_namespaced_pod_portforward("shell", "default", ports=7, _preload_content=False)
        async with opening as forward:
            await forward.send_bytes(b"\x00ping\n")
            assert [message.data async for message in forward][2:] == [b"\x00ping\n"]


async def with_kr8s():
    import kr8s.asyncio

    api = await kr8s.asyncio.api(kubeconfig=KUBECONFIG)
    pod = await kr8s.asyncio.objects.Pod.get("shell", api=api)
    done = await pod.exec(["shout", "3", "hello"], check=False)
    assert (done.stdout, done.stderr, done.returncode) == (b"HELLO", b"done\n", 3)
    assert [line async for line in pod.logs(tail_lines=1)] == ["ready"]
    # kr8s's "auto" takes any port that nothing listens on, even one that a closed connection still holds.
    async with pod.portforward(7, local_port=free_ports(1)[0]) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            writer.write(b"ping\n")
            assert await reader.readline() == b"ping\n"


def with_lightkube():
    from lightkube import Client, KubeConfig

    api = Client(KubeConfig.from_file(KUBECONFIG), trust_env=False)
    with closing(api):
        done = api.exec("shell", command=["shout", "3"], stdin="hello\n", stdout=True, stderr=True, decode="utf-8")
        assert (done.stdout, done.stderr, done.exit_code) == ("HELLO\n", "done\n", 3)
        assert list(api.log("shell", tail_lines=1)) == ["ready\n"]


if __name__ == "__main__":
    if coroutine := globals()[f"with_{sys.argv[1]}"]():
        asyncio.run(coroutine)
    print("passed")
