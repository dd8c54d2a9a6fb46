"""The objects of the core group that every cluster has."""

from collections.abc import Iterator

from apiserver.config import Config
from apiserver.meta import Object

NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")


def objects(config: Config) -> Iterator[tuple[str, Object]]:
    for name in NAMESPACES:
        metadata = {"name": name, "labels": {"kubernetes.io/metadata.name": name}}
        yield (
            "namespaces",
            {"metadata": metadata, "spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}},
        )
