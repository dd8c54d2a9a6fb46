"""The default StorageClass of a full cluster, named and set up as kind's is."""

from collections.abc import Iterator

from apiserver.catalog.release import Release
from apiserver.config import Config
from apiserver.meta import Object


def objects(config: Config, release: Release) -> Iterator[tuple[str, Object]]:
    if config.full_cluster:
        standard = {
            "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            "provisioner": "rancher.io/local-path",
            "reclaimPolicy": "Delete",
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        yield "storageclasses.storage.k8s.io", standard
