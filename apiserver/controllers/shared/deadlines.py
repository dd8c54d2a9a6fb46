"""After a jump of the clock, a deadline is checked only once the pods' statuses have caught up."""

from apiserver.client.protocols import Key
from apiserver.controller import Controller

# The components that write the statuses from which a Job or a Deployment learns of its pods.
_REPORTERS = {"kubelet", "replicaset-controller"}
_RECHECK_SECONDS = 0.05
# In a large cluster those components may never be idle, so the wait is limited.
_LONGEST_SECONDS = 5


class Postponements:
    def __init__(self, controller: Controller) -> None:
        self._queue = controller.queue
        self._clock = controller.clock
        self._supervisor = controller.context.supervisor
        self._until: dict[Key, float] = {}

    def postpone(self, key: Key, deadline: float | None) -> bool:
        """Whether the deadline has passed while reports are under way. If so, the key is queued again."""
        now = self._clock.now()
        if deadline is None or deadline > now or _REPORTERS.isdisjoint(self._supervisor.outstanding):
            self.forget(key)
            return False
        if self._until.setdefault(key, now + _LONGEST_SECONDS) <= now:
            return False
        self._queue.defer(key, _RECHECK_SECONDS, "a deadline waits for news of the pods")
        return True

    def forget(self, key: Key) -> None:
        self._until.pop(key, None)
