"""The searches on every node for the claims of one kind of pod. They outlast an attempt, and run between attempts."""

from collections.abc import Callable

from apiserver.scheduler.devices.inventory import Inventory
from apiserver.scheduler.devices.search import Search
from apiserver.scheduler.node_info import NodeInfo
from apiserver.turns import give_way

# Each node's search may hit this many dead ends before the pod is placed, and as many in each further round.
_DEAD_ENDS_IN_A_ROUND = 500
# For all nodes together. It comes to a few seconds, and upstream gives each node ten.
_MOST_DEAD_ENDS = 50_000


class Searches:
    """It is valid for one version of the inventory, and one layout of the snapshot."""

    def __init__(self, inventory: Inventory, on_verdict: Callable[[str], None]) -> None:
        self._inventory = inventory
        self._on_verdict = on_verdict
        # Each with the version of its node's devices.
        self._by_node: dict[NodeInfo, tuple[int, Search]] = {}
        self._new: dict[NodeInfo, Search] = {}
        self._unfinished: dict[NodeInfo, Search] = {}

    def at(self, node: NodeInfo, make: Callable[[NodeInfo], Search]) -> Search:
        """A new search has not yet taken a step."""
        version = self._inventory.node_versions[node.name]
        known = self._by_node.get(node)
        if known and known[0] == version:
            return known[1]
        search = self._new[node] = make(node)
        self._by_node[node] = (version, search)
        self._unfinished.pop(node, None)
        return search

    async def run_new(self) -> bool:
        """Returns whether there were any."""
        had_any = bool(self._new)
        await self._run_round(self._new)
        return had_any

    async def run_unfinished(self) -> bool:
        """For a pod that has found no node. Returns whether there were any, within the limit."""
        if sum(search.dead_ends for search in self._unfinished.values()) >= _MOST_DEAD_ENDS:
            self._unfinished.clear()
        had_any = bool(self._unfinished)
        await self._run_round(self._unfinished)
        return had_any

    async def _run_round(self, searches: dict[NodeInfo, Search]) -> None:
        for node, search in list(searches.items()):
            limit = search.dead_ends + _DEAD_ENDS_IN_A_ROUND
            while not search.is_over and search.dead_ends < limit:
                await give_way()
                search.step()
            del searches[node]
            if search.is_over:
                self._on_verdict(node.name)
            else:
                self._unfinished[node] = search
