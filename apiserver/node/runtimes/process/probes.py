"""Probes and lifecycle hooks, for containers that really run. Their periods are on the server's clock."""

import asyncio
import socket
from contextlib import closing, suppress
from typing import Literal, Protocol
from urllib.parse import quote

from apiserver.client.kubelet import Stdio
from apiserver.clock import Clock
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.node.reports import HookDone, Notice, Probe, Probed
from apiserver.node.runtimes.protocol import Reporter, Run
from apiserver.streams.backend import Backend, unverified_tls

_LONGEST_OUTPUT = 10 << 10
_BODY_SECONDS = 0.1
# A real kubelet takes about this long to get to a new container, which an unforgiving probe may rely on.
_FIRST_PROBE_SECONDS = 1
# Until a container is ready for the first time, it is asked this often at least, so that a test need not wait.
_EAGER_SECONDS = 0.5


class Probeable(Run, Protocol):
    async def dial(self, port: int, host: str = "") -> socket.socket:
        """From the node, to the pod's address or to this host."""


class Prober:
    """For one run of one container."""

    def __init__(self, container: Object, run: Probeable, report: Reporter, clock: Clock) -> None:
        self._container = container
        self._run = run
        self._report = report
        self._clock = clock
        self._started_at = clock.monotonic()

    async def run_hook(self, hook: Literal["postStart", "preStop"]) -> None:
        self._report(HookDone(hook, await self._attempt(self._container["lifecycle"][hook])))

    async def probe(self) -> None:
        """Lasts until it is cancelled, or no probe has anything left to say."""
        if "startupProbe" in self._container and not await self._follow("startupProbe"):
            return
        self._report(Probed("startupProbe", has_passed=True))
        async with asyncio.TaskGroup() as probes:
            if "readinessProbe" in self._container:
                probes.create_task(self._follow("readinessProbe"))
            else:
                self._report(Probed("readinessProbe", has_passed=True))
            if "livenessProbe" in self._container:
                probes.create_task(self._follow("livenessProbe"))

    async def _follow(self, name: Probe) -> bool:
        """Returns with a verdict that is final: a startup probe's first, or a liveness probe's failure."""
        probe = self._container[name]
        is_eager = name == "readinessProbe"
        delay = max(probe.get("initialDelaySeconds", 0), 0 if is_eager else _FIRST_PROBE_SECONDS)
        await self._clock.sleep(self._started_at + delay - self._clock.monotonic())
        if "grpc" in probe:
            self._report(Notice("Warning", "ProbeWarning", "a gRPC probe only checks that its port is open"))
        passes = 0
        failures = 0
        while True:
            failure = await self._attempt(probe, probe["timeoutSeconds"])
            passes = 0 if failure else passes + 1
            failures = failures + 1 if failure else 0
            if failure:
                title = name.removesuffix("Probe").title()
                self._report(Notice("Warning", "Unhealthy", f"{title} probe failed: {failure}"))
            else:
                is_eager = False
            if passes == probe["successThreshold"] or failures == probe["failureThreshold"]:
                self._report(Probed(name, has_passed=not failure))
                if name == "startupProbe" or (name == "livenessProbe" and failure):
                    return not failure
            await self._clock.sleep(_EAGER_SECONDS if is_eager else probe["periodSeconds"])

    async def _attempt(self, handler: Object, timeout: float | None = None) -> str:
        """What went wrong, or nothing."""
        try:
            async with asyncio.timeout(timeout):
                if "exec" in handler:
                    return await self._execute(handler["exec"]["command"])
                if "httpGet" in handler:
                    return await self._get(handler["httpGet"])
                if "sleep" in handler:
                    await self._clock.sleep(handler["sleep"]["seconds"])
                else:
                    (await self._connect(handler.get("tcpSocket") or handler["grpc"])).close()
        except TimeoutError:
            return f"timed out after {timeout}s"
        except ConnectionRefusedError:
            return "connect: connection refused"
        except (OSError, ValueError, ApiError) as error:
            return str(error) or type(error).__name__
        return ""

    async def _execute(self, command: list[str]) -> str:
        output = bytearray()

        async def keep(data: bytes) -> None:
            output.extend(data[: _LONGEST_OUTPUT - len(output)])

        exit_code = await self._run.exec(command, Stdio(stdout=keep, stderr=keep))
        if exit_code:
            return output.decode(errors="replace") or f"the command exited with {exit_code}"
        return ""

    async def _connect(self, action: Object) -> socket.socket:
        port = action["port"]
        if isinstance(port, str):
            named = {each.get("name"): each["containerPort"] for each in self._container.get("ports", ())}
            if port not in named:
                raise ValueError(f"the container has no port named {port}")
            port = named[port]
        return await self._run.dial(port, action.get("host", ""))

    async def _get(self, action: Object) -> str:
        headers = {"Host": "localhost", "User-Agent": "kube-probe/1.34", "Accept": "*/*", "Connection": "close"}
        headers.update({each["name"].title(): each["value"] for each in action.get("httpHeaders", ())})
        target = quote("/" + action.get("path", "").removeprefix("/"), safe="/?&=%:@+,;")
        # A kubelet does not check the certificate of what it probes.
        tls = unverified_tls() if action.get("scheme") == "HTTPS" else None
        with await self._connect(action) as connection:

            async def connected() -> socket.socket:
                return connection.dup()

            backend = Backend(connected, "localhost", tls, unreachable=errors.unavailable)
            answer = await backend.request("GET", target, list(headers.items()))
        with closing(answer), suppress(TimeoutError):
            # A server may log an error if its client leaves before the end.
            await asyncio.wait_for(answer.text(), _BODY_SECONDS)
        return "" if 200 <= answer.status < 400 else f"HTTP probe failed with statuscode: {answer.status}"
