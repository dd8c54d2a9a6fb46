"""Probes and hooks against a real HTTP server, on a clock that the test moves."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from apiserver.clock import Clock
from apiserver.meta import errors
from apiserver.node.reports import HookDone, Notice, Probed
from apiserver.node.runtimes.process.probes import Prober
from apiserver.streams.pipes import running

USUAL = {"timeoutSeconds": 30, "periodSeconds": 60, "successThreshold": 1, "failureThreshold": 1}
READY = Probed("readinessProbe", has_passed=True)


class StoppedClock(Clock):
    """A sleep takes no time, and is the only thing that moves it."""

    moment = 0

    def monotonic(self):
        return self.moment

    async def sleep(self, seconds):
        self.moment += max(seconds, 0)
        await asyncio.sleep(0)


class Container:
    """Each of its ports leads to one server. `/to?URL` redirects, and `/404` answers with that status."""

    address = "10.244.0.5"

    def __init__(self):
        self.clock = StoppedClock()
        self.requests = []
        self.ports = []
        self.commands = []
        self.moments = []
        self.reports = asyncio.Queue()

    async def answer(self, request):
        self.requests.append(request)
        if request.path in ("/to", "/loop"):
            return web.Response(status=302, headers={"Location": request.query_string or "/loop"}, text="moved")
        return web.Response(status=int(request.path[1:]))

    async def dial(self, port, host=""):
        self.ports.append(port)
        return socket.create_connection(self.listening)

    async def exec(self, command, stdio):
        self.commands.append(command)
        self.moments.append(self.clock.moment)
        if command == ["absent"]:
            raise errors.internal("executable file not found")
        if command == ["slow"]:
            await self.clock.sleep(7)
        return int(command == ["false"])

    @asynccontextmanager
    async def probed(self, **spec):
        async with running(Prober(spec, self, self.reports.put_nowait, self.clock, "1.36").probe()):
            assert await self.reports.get() == Probed("startupProbe", has_passed=True)
            yield

    async def first_report(self, env=(), **probe):
        async with self.probed(readinessProbe={**USUAL, **probe}, env=env):
            return await self.reports.get()

    async def get(self, path, **action):
        return await self.first_report(httpGet={"path": path, "port": 8080, **action})

    async def hook(self, **handler):
        spec = {"lifecycle": {"preStop": handler}, "env": [{"name": "A", "value": "b"}]}
        await Prober(spec, self, self.reports.put_nowait, self.clock, "1.36").run_hook("preStop")
        return self.reports.get_nowait()


@pytest.fixture
async def app():
    made = Container()
    runner = web.ServerRunner(web.Server(made.answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    made.listening = runner.addresses[0]
    yield made
    await runner.cleanup()


@pytest.mark.parametrize(("address", "host"), [("10.244.0.5", "10.244.0.5:8080"), ("fd00::5", "[fd00::5]:8080")])
async def test_a_request_names_the_pods_address_and_the_version(app, address, host):
    app.address = address
    assert await app.get("200?a=b c") == READY
    request = app.requests[0]
    assert (request.raw_path, request.host, request.headers["User-Agent"]) == ("/200?a=b%20c", host, "kube-probe/1.36")


async def test_a_probes_own_headers_win_and_follow_a_relative_redirect(app):
    headers = [("host", "shop.test"), ("Accept", ""), ("X-A", "1"), ("X-A", "2")]
    assert await app.get("/to?/200", httpHeaders=[{"name": name, "value": value} for name, value in headers]) == READY
    seen = app.requests[1].headers
    assert (seen["Host"], seen.getall("X-A"), "Accept" in seen) == ("shop.test", ["1", "2"], False)


async def test_a_redirect_to_the_pods_own_address_is_followed_to_any_port(app):
    report = await app.get("/to?http://10.244.0.5:81/404")
    assert report.message == "Readiness probe failed: HTTP probe failed with statuscode: 404"
    assert (app.ports[:2], app.requests[1].host) == ([8080, 81], "10.244.0.5:81")


async def test_a_redirect_to_another_host_passes_with_a_warning(app):
    message = "Readiness probe warning: Probe terminated redirects, Response body: moved"
    assert await app.get("/to?http://example.test/404") == Notice("Warning", "ProbeWarning", message)
    assert await app.reports.get() == READY


async def test_a_loop_of_redirects_fails(app):
    assert (await app.get("/loop")).message.endswith('Get "http://10.244.0.5:8080/loop": stopped after 10 redirects')


async def test_a_command_expands_variables_as_they_are_written(app):
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}, {"name": "C", "valueFrom": {"fieldRef": {}}}]
    await app.first_report(env, exec={"command": ["$(A)", "$(B)", "$(C)", "$(D)", "$$(A)"]})
    assert app.commands[0] == ["1", "$(A)", "", "$(D)", "$(A)"]


@pytest.mark.parametrize(
    ("command", "delay", "moments"),
    [("false", 0, [0, 0.3, 1, 2, 62]), ("false", 5, [5, 65]), ("true", 0, [0, 60]), ("slow", 0, [0, 60, 120])],
)
async def test_a_probe_keeps_its_period_after_the_first_seconds(app, command, delay, moments):
    async with app.probed(readinessProbe={**USUAL, "exec": {"command": [command]}, "initialDelaySeconds": delay}):
        while len(app.moments) < len(moments):
            await asyncio.sleep(0)
    assert app.moments[: len(moments)] == pytest.approx(moments)


@pytest.mark.parametrize("action", [{"exec": {"command": ["absent"]}}, {"tcpSocket": {"port": "unnamed"}}])
async def test_a_liveness_probe_that_cannot_be_made_restarts_nothing(app, action):
    async with app.probed(livenessProbe={**USUAL, **action}):
        assert await app.reports.get() == READY
        for _ in range(3):
            assert "Liveness probe errored" in (await app.reports.get()).message


async def test_a_hook_takes_any_status_and_expands_nothing(app):
    assert await app.hook(httpGet={"path": "/500", "port": 80}) == HookDone("preStop")
    assert app.requests[0].headers["User-Agent"] == "kube-lifecycle/1.36"
    assert await app.hook(exec={"command": ["$(A)"]}) == HookDone("preStop")
    assert app.commands == [["$(A)"]]
    assert "invalid handler" in (await app.hook(tcpSocket={"port": 80})).failure
