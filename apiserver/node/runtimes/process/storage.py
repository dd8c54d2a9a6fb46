"""A pod's volumes, as folders on this machine."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.well_known import ROOT_CA_CONFIGMAP, SERVICE_ACCOUNT_PATH
from apiserver.node.runtimes.process.filesystem import Mount
from apiserver.node.runtimes.process.volume_files import VolumeFiles
from apiserver.node.runtimes.protocol import Host
from apiserver.node.sources import ConfigError
from apiserver.node.volumes import PROJECTED_KINDS, File, bound_claim, files_of, kind_of, sub_path, tokens_of

# What service account admission would have given the pod. No volume of the pod's own can have this name.
_ACCOUNT_VOLUME: Object = {
    "name": "_account",
    "projected": {
        "sources": [
            {"serviceAccountToken": {"path": "token"}},
            {"configMap": {"name": ROOT_CA_CONFIGMAP}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
        ]
    },
}
_CURRENT = "..data"
_LARGEST_ENV_FILE = 1 << 20


class PodStorage:
    def __init__(self, host: Host, folder: Path, shared: Path, volumes: VolumeFiles) -> None:
        """`shared` holds what outlasts the pod."""
        self._host = host
        self._folder = folder
        self._shared = shared
        self._volumes = volumes
        # By name, the volumes that the API fills and that a container has mounted, their tokens, and all their files.
        self._projected: dict[str, Object] = {}
        self._tokens: dict[str, dict[str, File]] = {}
        self._written: dict[str, dict[str, File]] = {}

    async def mounts(self, container: Object, variables: Mapping[str, str]) -> list[Mount]:
        """Raises ConfigError, ApiError and OSError."""
        pod = self._host.pod
        if container.get("volumeDevices"):
            raise ConfigError("the process runtime has no block devices")
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
        wanted = [(mount, volumes[mount["name"]]) for mount in container.get("volumeMounts", ())]
        has_account = any(mount["mountPath"] == SERVICE_ACCOUNT_PATH for mount, _ in wanted)
        if not has_account and await self._host.sources.mounts_account(pod):
            wanted.append(({"mountPath": SERVICE_ACCOUNT_PATH}, _ACCOUNT_VOLUME))
        mounts = []
        for mount, volume in wanted:
            kind = kind_of(volume)
            if kind == "image":
                # See layers.py.
                continue
            root = await self._root_of(volume)
            is_host_path = kind == "hostPath" and not root.is_relative_to(self._shared)
            source = inside(root, sub_path(mount, variables), may_create=not is_host_path)
            is_read_only = kind in PROJECTED_KINDS or mount.get("readOnly") or volume[kind].get("readOnly")
            if is_host_path and not is_read_only:
                message = f"the hostPath {volume[kind]['path']} exists on this machine, so it is mounted read-only"
                self._host.warn_once("Unsupported", message)
            mounts.append(Mount(source, Path(mount["mountPath"]), bool(is_read_only), is_host_path))
        return mounts

    def read_file(self, volume: str, path: str) -> str:
        """Reads a file of an emptyDir, for a `fileKeyRef`. Raises ConfigError and OSError."""
        file = inside(self._folder / volume, PurePosixPath(path), may_create=False)
        # A container may have left a pipe there, which must not block the server.
        with open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as opened:
            content = opened.read(_LARGEST_ENV_FILE + 1) or b""
        if len(content) > _LARGEST_ENV_FILE:
            raise ConfigError(f"it is larger than {_LARGEST_ENV_FILE} bytes")
        return content.decode(errors="replace")

    def refresh(self) -> None:
        """Brings the files up to date. A volume whose source has gone keeps what it has."""
        for name in self._written:
            try:
                self._write(name)
            except (ConfigError, OSError) as error:
                self._warn(name, str(error))

    async def renew_tokens(self) -> None:
        for name, volume in list(self._projected.items()):
            try:
                self._tokens[name] = await tokens_of(self._host.pod, volume, self._host.sources)
            except ApiError as error:
                self._warn(name, error.message)
        self.refresh()

    def _warn(self, name: str, why: str) -> None:
        self._host.warn_once("FailedMount", f'MountVolume.SetUp failed for volume "{name}" : {why}')

    async def _root_of(self, volume: Object) -> Path:
        name = volume["name"]
        kind = kind_of(volume)
        root: Path = self._folder / name
        if kind in PROJECTED_KINDS:
            if name not in self._projected:
                self._tokens[name] = await tokens_of(self._host.pod, volume, self._host.sources)
                self._projected[name] = volume
            self._write(name)
        elif kind in ("persistentVolumeClaim", "ephemeral"):
            claim = bound_claim(self._host.pod, volume, self._host.sources)
            root = self._volumes.of(claim["spec"]["volumeName"])
            if self._volumes.are_outlived:
                why = "are not in etcd: the claim is empty on another server, and after this one has stopped"
                self._host.warn_once("NotPersistent", f"the files of the claim {claim['metadata']['name']} {why}")
        elif kind == "hostPath":
            return self._host_path(volume["hostPath"])
        elif kind != "emptyDir":
            raise ConfigError(f'the process runtime cannot mount the {kind} volume "{name}"')
        if not root.exists():
            root.mkdir(parents=True)
            root.chmod(0o777)
        return root

    def _host_path(self, source: Object) -> Path:
        """What the machine lacks is made in a folder that stands for the node's disk, never on the machine."""
        path = Path(os.path.realpath(Path("/", source["path"])))
        if path.exists():
            return path
        disk = self._shared / "nodes" / self._host.pod["spec"]["nodeName"]
        if (made := inside(disk, PurePosixPath(*path.parts[1:]), may_create=False)).exists():
            return made
        if source.get("type", "") not in ("", "DirectoryOrCreate", "FileOrCreate"):
            raise ConfigError(f"hostPath type check failed: {source['path']} does not exist")
        disk.mkdir(parents=True, exist_ok=True)
        if source.get("type") != "FileOrCreate":
            return inside(disk, PurePosixPath(*path.parts[1:]), may_create=True)
        file = inside(disk, PurePosixPath(*path.parent.parts[1:]), may_create=True) / path.name
        if not os.path.lexists(file):
            file.touch()
        return inside(disk, PurePosixPath(file.relative_to(disk)), may_create=False)

    def _write(self, name: str) -> None:
        volume = self._projected[name]
        files = files_of(self._host.pod, volume, self._host.sources, self._host.certificate_files(volume))
        files.update(self._tokens[name])
        if files != self._written.get(name):
            _replace_files(self._folder / name, files)
            self._written[name] = files


def inside(root: Path, part: PurePosixPath, *, may_create: bool) -> Path:
    """Resolves a path in a volume. Raises ConfigError if a symbolic link, which a container can make, leads out."""
    path = Path(os.path.realpath(root / part))
    if not path.is_relative_to(root):
        raise ConfigError(f'the subPath "{part}" leads out of its volume')
    if may_create and not path.exists():
        path.mkdir(parents=True)
    return path


def _replace_files(root: Path, files: Mapping[str, File]) -> None:
    """All at once, by switching one link, as a kubelet does. Programs that reload their files watch for that."""
    root.mkdir(parents=True, exist_ok=True)
    root.chmod(0o1777)
    current = root / _CURRENT
    old = current.resolve() if current.is_symlink() else None
    new = Path(tempfile.mkdtemp(prefix="..", dir=root))
    new.chmod(0o755)
    for path, file in files.items():
        (new / path).parent.mkdir(parents=True, exist_ok=True)
        (new / path).write_bytes(file.content)
        (new / path).chmod(file.mode & 0o777)
    (root / f"{_CURRENT}_tmp").symlink_to(new.name)
    (root / f"{_CURRENT}_tmp").replace(current)
    names = {entry.name for entry in new.iterdir()}
    for name in names:
        if not os.path.lexists(root / name):
            (root / name).symlink_to(f"{_CURRENT}/{name}")
    if old:
        for entry in old.iterdir():
            if entry.name not in names and (root / entry.name).is_symlink():
                (root / entry.name).unlink()
        shutil.rmtree(old)
