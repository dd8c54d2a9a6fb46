"""What a failed call to etcd means. etcd gives one gRPC code to many errors, so its own client goes by the text too."""

import re
from enum import Enum, auto


class Failure(Enum):
    # The only failure after which a write may have been stored, but for NO_SPACE.
    NO_ANSWER = auto()
    # Turned away before it was proposed: another member, or a later try, may take it.
    NOT_NOW = auto()
    STALE_TOKEN = auto()
    AUTH_DISABLED = auto()
    DENIED = auto()
    COMPACTED = auto()
    FUTURE_REVISION = auto()
    NO_SPACE = auto()
    TOO_LARGE = auto()
    NO_LEASE = auto()


_BY_TEXT = {
    "etcdserver: no leader": Failure.NOT_NOW,
    "etcdserver: too many requests": Failure.NOT_NOW,
    "etcdserver: not capable": Failure.NOT_NOW,
    "not supported for learner": Failure.NOT_NOW,
    "invalid auth token": Failure.STALE_TOKEN,
    "user name is empty": Failure.STALE_TOKEN,
    "revision of auth store is old": Failure.STALE_TOKEN,
    "revision in header is old": Failure.STALE_TOKEN,
    "authentication is not enabled": Failure.AUTH_DISABLED,
    "etcdserver: authentication failed": Failure.DENIED,
    "etcdserver: permission denied": Failure.DENIED,
    "required revision has been compacted": Failure.COMPACTED,
    "required revision is a future revision": Failure.FUTURE_REVISION,
    "database space exceeded": Failure.NO_SPACE,
    "requested lease not found": Failure.NO_LEASE,
    "request is too large": Failure.TOO_LARGE,
    "received message larger than max": Failure.TOO_LARGE,
}


class CallError(Exception):
    def __init__(self, failure: Failure, why: str) -> None:
        super().__init__(why)
        self.failure = failure


def classify(code: str, details: str) -> CallError:
    failure = next((failure for text, failure in _BY_TEXT.items() if text in details), Failure.NO_ANSWER)
    if code == "DEADLINE_EXCEEDED":
        return CallError(failure, "no answer in time")
    # gRPC wraps the cause of a failed connection in words that tell a user nothing.
    cause = re.sub(r"^([A-Z_]+: )?(ipv[46]:\S+: )?", "", details.rpartition("last error: ")[2])
    # In TLS 1.3 a server refuses a client's certificate only after the handshake.
    if "TSI_DATA_CORRUPTED" in cause:
        cause += ": it may want a client certificate, or another one (--etcd-certfile)"
    return CallError(failure, " ".join(cause.split())[:300] or code)
