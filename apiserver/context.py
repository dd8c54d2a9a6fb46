"""What a server gives to its controllers, its admission plugins and its kinds' strategies when it makes them."""

from dataclasses import dataclass

from apiserver.auth.access import Access
from apiserver.catalog.release import Release
from apiserver.client.latency import Latency
from apiserver.client.network import Network
from apiserver.client.outbound import Outbound
from apiserver.client.protocols import Client, Informers
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.journal import Journal
from apiserver.machines.state import Machines
from apiserver.supervisor import Supervisor


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    config: Config
    release: Release
    clock: Clock
    client: Client
    informers: Informers
    access: Access
    outbound: Outbound
    network: Network
    machines: Machines
    latency: Latency
    # None unless the server allows faults.
    journal: Journal | None
    supervisor: Supervisor
