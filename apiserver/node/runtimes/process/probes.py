"""Probes and lifecycle hooks, for containers that really run. Their periods are on the server's clock.

They follow upstream's pkg/kubelet/prober and pkg/kubelet/lifecycle/handlers.go.
"""

import asyncio
import os
import socket
from functools import partial
from typing import Literal, Protocol

from apiserver.client.kubelet import Stdio
from apiserver.clock import Clock
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.node.environment import expand
from apiserver.node.reports import HookDone, Notice, Probe, Probed
from apiserver.node.runtimes.process import http_get
from apiserver.node.runtimes.protocol import Reporter, Run
from apiserver.node.sources import ConfigError

# A real kubelet takes about this long to get to a new container, which an unforgiving probe may rely on.
_FIRST_PROBE_SECONDS = 1
# A kubelet also asks for readiness whenever it syncs a pod that is not ready, as it does a few times after a start.
_SYNC_SECONDS = (0.3, 1, 2)


class Probeable(Run, Protocol):
    @property
    def address(self) -> str:
        """The pod's IP."""

    async def dial(self, port: int, host: str = "") -> socket.socket:
        """From the node, to the pod's address or to this host."""


class _NotTriedError(Exception):
    """The probe could not be made at all. That counts neither for the container nor against it."""


class Prober:
    """The probes and hooks of one run of a container. Each attempt returns its failure's message, or ""."""

    def __init__(self, container: Object, run: Probeable, report: Reporter, clock: Clock, version: str) -> None:
        """`version` is the node's, such as "1.34"."""
        self._container = container
        self._run = run
        self._report = report
        self._clock = clock
        self._version = version
        self._started_at = clock.monotonic()

    async def run_hook(self, hook: Literal["postStart", "preStop"]) -> None:
        try:
            failure = await self._attempt_hook(self._container["lifecycle"][hook])
        except (OSError, _NotTriedError) as error:
            failure = str(error)
        self._report(HookDone(hook, failure))

    async def probe(self) -> None:
        """Lasts until it is cancelled, or no probe has anything left to say."""
        if "startupProbe" in self._container and not await self._probe_periodically("startupProbe"):
            return
        self._report(Probed("startupProbe", has_passed=True))
        async with asyncio.TaskGroup() as probes:
            if "readinessProbe" in self._container:
                probes.create_task(self._probe_periodically("readinessProbe"))
            else:
                self._report(Probed("readinessProbe", has_passed=True))
            if "livenessProbe" in self._container:
                probes.create_task(self._probe_periodically("livenessProbe"))

    async def _probe_periodically(self, name: Probe) -> bool:
        """Returns only with a final result: a startup probe's success or failure, or a liveness probe's failure."""
        probe = self._container[name]
        title = name.removesuffix("Probe").title()
        is_readiness = name == "readinessProbe"
        syncs = [self._clock.monotonic() + seconds for seconds in _SYNC_SECONDS] if is_readiness else []
        due = self._started_at + max(probe.get("initialDelaySeconds", 0), 0 if is_readiness else _FIRST_PROBE_SECONDS)
        if "grpc" in probe:
            self._report(Notice("Warning", "ProbeWarning", "a gRPC probe only checks that its port is open"))
        passes = 0
        failures = 0
        while True:
            await self._clock.sleep(due - self._clock.monotonic())
            asked_at = self._clock.monotonic()
            # The time that an attempt takes is part of its period.
            due = asked_at + probe["periodSeconds"]
            try:
                failure = await self._attempt_probe(probe, title)
            except _NotTriedError as error:
                message = f"{title} probe errored and resulted in unknown state: {error}"
                self._report(Notice("Warning", "Unhealthy", message))
                continue
            passes = 0 if failure else passes + 1
            failures = failures + 1 if failure else 0
            if failure:
                self._report(Notice("Warning", "Unhealthy", f"{title} probe failed: {failure}"))
            syncs = [moment for moment in syncs if failure and moment > asked_at]
            due = min([due, *syncs])
            if passes == probe["successThreshold"] or failures == probe["failureThreshold"]:
                self._report(Probed(name, has_passed=not failure))
                if name == "startupProbe" or (name == "livenessProbe" and failure):
                    return not failure

    async def _attempt_probe(self, probe: Object, title: str) -> str:
        try:
            async with asyncio.timeout(probe["timeoutSeconds"]):
                if "exec" in probe:
                    return await self._execute(self._expanded(probe["exec"]["command"]))
                if "httpGet" in probe:
                    return self._judge(await self._get(probe["httpGet"], "probe"), title)
                action = probe.get("tcpSocket") or probe["grpc"]
                (await self._dial(action, self._port_of(action))).close()
        except TimeoutError:
            return f"timed out after {probe['timeoutSeconds']}s"
        except OSError as error:
            return str(error)
        return ""

    async def _attempt_hook(self, handler: Object) -> str:
        """Unlike a probe, a hook expands no variable, and is content with any HTTP status."""
        if "exec" in handler:
            return await self._execute(handler["exec"]["command"])
        if "httpGet" in handler:
            await self._get(handler["httpGet"], "lifecycle")
        elif "sleep" in handler:
            await self._clock.sleep(handler["sleep"]["seconds"])
        else:
            return "invalid handler: a kubelet runs no tcpSocket hook"
        return ""

    def _judge(self, page: http_get.Page, title: str) -> str:
        if 300 <= page.status < 400:
            message = f"{title} probe warning: Probe terminated redirects, Response body: {page.body}"
            self._report(Notice("Warning", "ProbeWarning", message))
        return "" if 200 <= page.status < 400 else f"HTTP probe failed with statuscode: {page.status}"

    def _expanded(self, command: list[str]) -> list[str]:
        """Only `env` counts, and only as it is written. So a variable from `valueFrom` is empty."""
        variables = {each["name"]: each.get("value", "") for each in self._container.get("env", ())}
        try:
            return [expand(word, variables) for word in command]
        except ConfigError as error:
            raise _NotTriedError(str(error)) from None

    async def _execute(self, command: list[str]) -> str:
        output = bytearray()

        async def keep(data: bytes) -> None:
            output.extend(data[: http_get.LONGEST_OUTPUT - len(output)])

        try:
            exit_code = await self._run.exec(command, Stdio(stdout=keep, stderr=keep))
        except ApiError as error:
            raise _NotTriedError(error.message) from None
        if exit_code:
            return output.decode(errors="replace") or f"the command exited with {exit_code}"
        return ""

    async def _get(self, action: Object, purpose: str) -> http_get.Page:
        """Raises OSError."""
        url = http_get.url_of(action, action.get("host") or self._run.address, self._port_of(action))
        headers = http_get.headers_of(action, f"kube-{purpose}/{self._version}")
        try:
            return await http_get.get(url, headers, partial(self._dial, action))
        except (OSError, ValueError) as error:
            raise OSError(f'Get "{url}": {error}') from None

    async def _dial(self, action: Object, port: int) -> socket.socket:
        try:
            return await self._run.dial(port, action.get("host", ""))
        except OSError as error:
            why = f"connect: {os.strerror(error.errno).lower()}" if error.errno else str(error)
            address = http_get.host_and_port(action.get("host") or self._run.address, port)
            raise OSError(f"dial tcp {address}: {why}") from None

    def _port_of(self, action: Object) -> int:
        port = action["port"]
        if isinstance(port, int):
            return port
        for each in self._container.get("ports", ()):
            if each.get("name") == port:
                return int(each["containerPort"])
        raise _NotTriedError(f"the container has no port named {port}")
