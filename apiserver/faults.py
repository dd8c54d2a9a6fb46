"""The faults that a test can ask for, as data. `endpoints.faults` makes them happen."""

from http import HTTPStatus
from typing import Annotated, Literal

import msgspec

from apiserver.meta.errors import ApiError

Verb = Literal["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"]
WRITES = ("create", "update", "patch", "delete", "deletecollection")
_REASONS = {422: "Invalid", 410: "Expired", 413: "RequestEntityTooLarge", 500: "InternalError", 504: "Timeout"}


class Fault(msgspec.Struct, kw_only=True, tag_field="type", forbid_unknown_fields=True, rename="camel"):
    """Lasts until it is cleared, unless it happens at once or has a count."""


class ResourceFault(Fault, kw_only=True):
    # As kubectl names it, optionally with a subresource: "pods/status". None stands for every resource.
    resource: str | None = None


class RequestFault(ResourceFault, kw_only=True):
    verb: Verb | None = None
    # How many requests it meets. None is no limit.
    count: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Error(RequestFault, tag="error"):
    status: Annotated[int, msgspec.Meta(ge=400, le=599)] = 500

    def refusal(self) -> ApiError:
        phrase = next((status.phrase for status in HTTPStatus if status == self.status), "Error")
        return ApiError(self.status, _REASONS.get(self.status, phrase.replace(" ", "")), f"{phrase} (injected)")


class Throttle(RequestFault, tag="throttle"):
    retry_after: Annotated[int, msgspec.Meta(ge=1)] = 1


class Conflict(RequestFault, tag="conflict"):
    pass


class Delay(RequestFault, tag="delay"):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)]


class TimeoutAfterCommit(RequestFault, tag="timeout-after-commit"):
    pass


class CloseWatches(ResourceFault, tag="close-watches"):
    pass


class SilenceWatches(ResourceFault, tag="silence-watches"):
    pass


class ExpireHistory(ResourceFault, tag="expire-history"):
    pass


class Lag(ResourceFault, tag="lag"):
    pass


class StorageDown(Fault, tag="storage-down"):
    pass


class NodeDown(Fault, tag="node-down"):
    node: str


class Restart(Fault, tag="restart"):
    pass


class AdvanceClock(Fault, tag="advance-clock"):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)]


AnyFault = (
    Error
    | Throttle
    | Conflict
    | Delay
    | TimeoutAfterCommit
    | CloseWatches
    | SilenceWatches
    | ExpireHistory
    | Lag
    | StorageDown
    | NodeDown
    | Restart
    | AdvanceClock
)


def parse_fault(description: object) -> AnyFault:
    """Raises ValueError."""
    fault: AnyFault = msgspec.convert(description, AnyFault)
    if isinstance(fault, (Conflict, TimeoutAfterCommit)) and fault.verb not in (None, *WRITES):
        raise ValueError(f"only a write can meet this fault, and {fault.verb} is none")
    return fault
