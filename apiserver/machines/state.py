"""The machines behind the simulated nodes: what a test has said of them, and what runs on them.

They outlast a restart of the API server, as real machines do.
"""

from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import Protocol

from apiserver.client.kubelet import Kubelet
from apiserver.client.protocols import Unsubscribe
from apiserver.machines.scripts import Script
from apiserver.machines.usage import PodUsage, Usage
from apiserver.meta import Object


class Pods(Protocol):
    """The kubelet's running pods. This layer only needs to stop them."""

    async def shut_down(self) -> None: ...


class Machines:
    """Use it on the server's event loop only."""

    def __init__(self, api_address: tuple[str, int]) -> None:
        # By id, the latest last.
        self.scripts: dict[int, Script] = {}
        # Set while this server runs the kubelet.
        self.kubelet: Kubelet | None = None
        self.has_registered_nodes = False
        # Set once a kubelet has run.
        self.pods: Pods | None = None
        # Where this machine reaches the API server, for processes that use the in-cluster config.
        self.api_address = api_address
        self.usage = Usage()
        self._ids = count(1)
        self._outages: Counter[str] = Counter()
        self._script_handlers: list[Callable[[], None]] = []
        self._outage_handlers: list[Callable[[str], None]] = []

    def add_script(self, script: Script) -> int:
        script_id = next(self._ids)
        self.scripts[script_id] = script
        for handler in self._script_handlers:
            handler()
        return script_id

    def remove_script(self, script_id: int) -> None:
        if self.scripts.pop(script_id, None):
            for handler in self._script_handlers:
                handler()

    def subscribe_to_scripts(self, handler: Callable[[], None]) -> Unsubscribe:
        self._script_handlers.append(handler)
        return lambda: self._script_handlers.remove(handler)

    def usage_of(self, pod: Object, *, for_scaling: bool = False) -> PodUsage:
        """Empty for a pod whose node is down."""
        if self.is_down(pod["spec"].get("nodeName", "")):
            return {}
        return self.usage.of_pod(pod, for_scaling=for_scaling)

    def is_down(self, node: str) -> bool:
        return self._outages[node] > 0

    def take_down(self, node: str) -> None:
        """The node stays down until there has been a `bring_up` for each such call."""
        self._count_outage(node, 1)

    def bring_up(self, node: str) -> None:
        self._count_outage(node, -1)

    def subscribe_to_outages(self, handler: Callable[[str], None]) -> Unsubscribe:
        self._outage_handlers.append(handler)
        return lambda: self._outage_handlers.remove(handler)

    def _count_outage(self, node: str, step: int) -> None:
        was_down = self.is_down(node)
        self._outages[node] += step
        if self.is_down(node) != was_down:
            for handler in self._outage_handlers:
                handler(node)

    async def shut_down(self) -> None:
        """Returns once no container is left."""
        if self.pods:
            await self.pods.shut_down()
