"""docker-compose.yml without a Docker engine: Compose reads it, and its command lines run as plain processes."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.api import connected
from tests.support.etcd import reserved_port
from tests.support.objects import PODS, pod
from tests.support.programs import program
from tests.support.reference import child
from tests.support.server_process import CHECKOUT
from tests.support.waiting import eventually, until


def compose_services(*options):
    command = [program("docker-compose"), *options, "config", "--format=json"]
    return json.loads(subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=True).stdout)["services"]


class NativeRun:
    """Gives each service's ports places on loopback, and each volume a folder."""

    def __init__(self, services, folder, stack):
        self._services, self._folder, self._stack = services, folder, stack
        self._port = cache(lambda service, port: stack.enter_context(reserved_port()))
        self._processes = {}

    def up(self, names):
        for name in names:
            needed = self._services[name].get("depends_on", {})
            self.up([each for each in needed if each not in self._processes])
            entrypoint = ["python", "-m", "apiserver"] if "build" in self._services[name] else []
            command = self._command(name, [*entrypoint, *self._services[name]["command"]])
            self._processes[name] = self._stack.enter_context(child(command, self._folder / f"{name}.log"))
        for name in names:
            until(lambda name=name: self._is_healthy(name), 90)

    def kill(self, name):
        self._processes[name].kill()

    def _is_healthy(self, name):
        assert self._processes[name].poll() is None, (self._folder / f"{name}.log").read_text()[-2000:]
        check = self._command(name, self._services[name]["healthcheck"]["test"][1:])
        return subprocess.run(check, capture_output=True).returncode == 0

    def _command(self, name, words):
        def address(match):
            service = match[1] if match[1] in self._services else name
            return f"127.0.0.1:{self._port(service, match[2])}"

        def translate(word):
            word = re.sub(r"([\w.-]+):(\d{4})\b", address, word).replace("0.0.0.0", "127.0.0.1")
            word = re.sub(r"(?<=^--port=)\d+", lambda match: str(self._port(name, match[0])), word)
            for volume in self._services[name]["volumes"]:
                word = word.replace(volume["target"], str(self._folder / volume["source"].rpartition("/")[2]))
            return word

        return [sys.executable if words[0] == "python" else program(words[0]), *map(translate, words[1:])]


def test_only_servers_publish_ports_on_loopback_and_none_runs_as_root():
    services = compose_services("--profile=cluster")
    assert sorted(compose_services()) == ["apiserver", "etcd"]
    assert {name for name, service in services.items() if "ports" in service} == {
        name for name, service in services.items() if "build" in service
    }
    for service in filter(lambda service: "build" in service, services.values()):
        (port,) = service["ports"]
        assert (port["host_ip"], port["published"]) == ("127.0.0.1", str(port["target"]))
        assert f"--port={port['target']}" in service["command"]
        assert service["user"] == "1000:1000"


@pytest.fixture
def native(tmp_path):
    with ExitStack() as stack:
        yield NativeRun(compose_services("--profile=cluster"), tmp_path, stack)


async def test_the_default_services_run(native, tmp_path):
    native.up(["apiserver"])
    async with connected(tmp_path / ".kube/config") as api:
        await api.kubectl("run", "web", "--image=nginx")
        assert await api.kubectl("get", "pods", "-o", "name") == "pod/web\n"


async def test_the_cluster_profile_runs_and_outlives_a_member_and_a_server(native, tmp_path):
    native.up(["apiserver-1", "apiserver-2"])
    async with connected(tmp_path / ".kube/config-1") as one, connected(tmp_path / ".kube/config-2") as other:
        assert one.http.headers["Authorization"] == other.http.headers["Authorization"]
        created = await one.post(PODS, pod("web"))
        native.kill("apiserver-1")
        native.kill("etcd-2")
        path = one.fill(f"{PODS}/web")

        async def is_served():
            return (await other.http.get(path)).json() == created

        await eventually(is_served)
