"""A story is one object, and what is then done to it. Each step is taken once the cluster has come to rest."""

import hashlib
import json
from typing import NamedTuple

# Both must be on the real cluster's nodes, and need only a shell.
IMAGES = ("example.test/busybox:1", "example.test/busybox:2")
# A workload's pod is ready only once the story has set this condition. So a rollout can be held halfway.
GATE = "example.test/approved"
# A Job's pod exits once the story has put an exit code into this annotation.
EXIT = "example.test/exit"


class Step(NamedTuple):
    # The name of a method of playing.Player.
    action: str
    argument: object = None
    # How long nothing must change afterwards, for the cluster to count as being at rest.
    quiet_seconds: float = 3

    def __str__(self):
        return self.action if self.argument is None else f"{self.action} {json.dumps(self.argument)}"


class Story(NamedTuple):
    name: str
    manifest: dict
    steps: list[Step]

    @property
    def kind(self):
        return self.manifest["kind"]

    @property
    def fingerprint(self):
        """Recordings are filed under it, so those of a story that has since changed are never used."""
        return hashlib.sha256(json.dumps(self, sort_keys=True).encode()).hexdigest()[:8]
