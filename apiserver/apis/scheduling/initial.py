"""The two priority classes that every cluster has."""

from collections.abc import Iterator

from apiserver.catalog.release import Release
from apiserver.config import Config
from apiserver.meta import Object

SYSTEM_CLASSES = {"system-node-critical": 2_000_001_000, "system-cluster-critical": 2_000_000_000}
_DESCRIPTIONS = {
    "system-node-critical": "For system pods that must stay on their node.",
    "system-cluster-critical": "For system pods that must run, on whichever node.",
}


def objects(config: Config, release: Release) -> Iterator[tuple[str, Object]]:
    for name, value in SYSTEM_CLASSES.items():
        yield (
            "priorityclasses.scheduling.k8s.io",
            {
                "metadata": {"name": name, "generation": 1},
                "value": value,
                "description": _DESCRIPTIONS[name],
                "preemptionPolicy": "PreemptLowerPriority",
            },
        )
