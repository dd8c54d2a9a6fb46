"""Rate-limits ("paces") an owner whose children do not last, such as a ReplicaSet whose pods the kubelet rejects.

Upstream's controllers never give up either. Only their clients' limit of 20 requests a second slows them. Such a
limit would slow every rollout here, so only the owners that are getting nowhere are paced. These are the rules:

1. An owner may create a number of children at once: its allowance. A new spec renews it, and so does a quiet minute.
2. A child that served its purpose, or that somebody else took away, is given back to the allowance.
3. Past its allowance, an owner gets a small batch each second. One controller's paced owners share one rate.
4. Failed pods are collected, but nothing collects a child that its owner has disowned. An owner that leaves such
   litter waits twice as long each time, so that the litter all but stops growing.
"""

from dataclasses import dataclass

from apiserver.client.objects import key_of
from apiserver.client.protocols import Key
from apiserver.controller import Controller
from apiserver.meta import Object

_WAIT_SECONDS = 1.0
_CHILDREN_A_SECOND = 10
_LARGEST_BATCH = 10
_QUIET_SECONDS = 60


@dataclass
class _Account:
    # The owner's uid and generation.
    version: object
    spent: int = 0
    last_spent_at: float = 0
    wait_seconds: float = _WAIT_SECONDS
    has_littered: bool = False
    # When its next batch is due, if it is waiting for one.
    due: float | None = None


class Churn:
    def __init__(self, controller: Controller, children: str) -> None:
        """`children` names them for a message, as in "pods"."""
        self._queue = controller.queue
        self._clock = controller.clock
        self._children = children
        self._accounts: dict[Key, _Account] = {}
        self._rate_is_free_at = 0.0

    def room(self, owner: Object, wanted: int, allowance: int) -> int:
        """How many of the wanted children may be created now. If none, the owner is queued for its next batch."""
        now = self._clock.monotonic()
        account = self._account_of(owner, now)
        if not wanted or account.spent < allowance:
            account.due = None
            return min(wanted, max(allowance - account.spent, 0))
        batch = min(wanted, _LARGEST_BATCH)
        if account.due is None:
            account.due = self._reserve(account, batch, now)
        if account.due <= now:
            return batch
        key = key_of(owner)
        self._queue.defer(key, account.due - now, f"paced, since the {self._children} of {'/'.join(key)} do not last")
        return 0

    def spend(self, key: Key) -> None:
        """Counts a child that has been created."""
        if account := self._accounts.get(key):
            account.spent += 1
            account.last_spent_at = self._clock.monotonic()
            account.due = None

    def give_back(self, key: Key) -> None:
        if account := self._accounts.get(key):
            account.spent -= 1

    def withhold(self, key: Key) -> None:
        """Undoes a `give_back`, before or after it."""
        if account := self._accounts.get(key):
            account.spent += 1

    def note_litter(self, key: Key) -> None:
        if account := self._accounts.get(key):
            account.has_littered = True

    def forget(self, key: Key) -> None:
        self._accounts.pop(key, None)

    def _account_of(self, owner: Object, now: float) -> _Account:
        version = (owner["metadata"]["uid"], owner["metadata"].get("generation"))
        account = self._accounts.get(key_of(owner))
        was_quiet = account and account.due is None and now - account.last_spent_at > _QUIET_SECONDS
        if account is None or account.version != version or was_quiet:
            account = _Account(version)
            self._accounts[key_of(owner)] = account
        return account

    def _reserve(self, account: _Account, batch: int, now: float) -> float:
        """Returns when the batch is due."""
        account.wait_seconds = 2 * account.wait_seconds if account.has_littered else _WAIT_SECONDS
        account.has_littered = False
        turn = max(now, self._rate_is_free_at)
        self._rate_is_free_at = turn + batch / _CHILDREN_A_SECOND
        return max(turn, now + account.wait_seconds)
