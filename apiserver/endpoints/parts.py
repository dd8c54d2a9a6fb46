"""What the filters and the handlers are made from."""

import msgspec

from apiserver.aggregation.aggregator import Aggregator
from apiserver.audit.auditor import Auditor
from apiserver.auth.access import Access
from apiserver.config import Config
from apiserver.endpoints.faults import Injector
from apiserver.endpoints.metrics import Observer
from apiserver.flowcontrol.dispatcher import FlowControl
from apiserver.journal import Journal
from apiserver.registry.registry import Registry


class Parts(msgspec.Struct, frozen=True, kw_only=True):
    """A part is None if the server's settings turn it off."""

    config: Config
    # Where a client on this machine reaches the server: HOST:PORT.
    address: str
    registry: Registry
    access: Access
    aggregator: Aggregator
    observer: Observer
    auditor: Auditor | None
    injector: Injector | None
    journal: Journal | None
    flow_control: FlowControl | None
