"""What the audit log reads of a request."""

from collections.abc import Mapping
from typing import Protocol

import msgspec

from apiserver.cacher.records import Record
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User
from apiserver.registry.calls import Call


class AuditNotes(msgspec.Struct):
    """What the filters and the handler tell the audit log of a request."""

    annotations: dict[str, str] = {}
    impersonated: User | None = None
    # The verb of constrained impersonation that allowed it, such as `impersonate:user-info`.
    impersonation_constraint: str = ""
    # The object in the body as JSON, and its metadata.
    sent: bytes = b""
    sent_metadata: Object = {}
    # The object in the response, or a list's envelope and its items.
    answer: Record | Object | None = None
    items: list[Record] | None = None

    def note_sent(self, obj: Object) -> None:
        """Takes a copy, since the write goes on to change the object."""
        self.sent = json.encode(obj)
        self.sent_metadata = dict(obj.get("metadata", {}))


class AuditedRequest(Protocol):
    """The part of `endpoints.messages.Request` that is recorded."""

    info: RequestInfo
    user: User
    call: Call | None
    audit: AuditNotes | None
    body: bytes
    headers: Mapping[str, str]
    response_headers: list[tuple[str, str]]

    @property
    def target(self) -> str: ...

    @property
    def remote_address(self) -> str | None: ...
