"""How long a Job waits before it replaces a pod that has failed."""

from dataclasses import dataclass

from apiserver.controllers.job.pods import end_time, has_succeeded
from apiserver.meta import Object

# Upstream's figures. The wait doubles with each failure.
_FIRST_SECONDS = 10
_LONGEST_SECONDS = 600
_MOST_DOUBLINGS = 6


@dataclass
class Backoff:
    """The failures since the last success."""

    failures: int = 0
    last_failure: float = 0

    @property
    def ends(self) -> float:
        if not self.failures:
            return 0
        seconds: int = _FIRST_SECONDS * 2 ** min(self.failures - 1, _MOST_DOUBLINGS)
        return self.last_failure + min(seconds, _LONGEST_SECONDS)

    def note(self, ended: list[Object]) -> None:
        """Times are in whole seconds. Within one, a success counts as the later."""
        for moment, is_success in sorted((end_time(pod), has_succeeded(pod)) for pod in ended):
            if is_success:
                self.failures = 0
            else:
                self.failures += 1
                self.last_failure = moment
