"""Where the files of a PersistentVolume are, and their end when the volume is reclaimed."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from apiserver.client.objects import key_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.node.runtimes.process.spawner import remove_tree


class VolumeFiles(NamedTuple):
    folder: Path
    # True on etcd: the PersistentVolumes outlast the server there, but these files do not.
    are_outlived: bool

    def of(self, volume_name: str) -> Path:
        """The volume's folder. A PVC's `volumeName` is not validated, so it must not be used as a path unchanged."""
        return self.folder / (volume_name.replace("/", "_") if volume_name.strip(".") else "_")


class VolumeReclaimer(Controller):
    """A volume with the policy Retain keeps its files, also for a later volume of the same name."""

    resource = "persistentvolumes"
    component = "volume-reclaimer"

    def __init__(self, context: Context, volumes: Callable[[], VolumeFiles]) -> None:
        self._volumes = volumes
        super().__init__(context)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if old is None:
            return
        policy = old["spec"].get("persistentVolumeReclaimPolicy")
        is_deleted = policy == "Delete" and new is None
        is_recycled = policy == "Recycle" and new is not None and _claim_of(old) not in ("", _claim_of(new))
        if is_deleted or is_recycled:
            self.queue.add(key_of(old))

    async def handle(self, key: Key) -> None:
        await asyncio.to_thread(remove_tree, str(self._volumes().of(key[1])))


def _claim_of(volume: Object) -> str:
    return str(volume["spec"].get("claimRef", {}).get("uid", ""))
