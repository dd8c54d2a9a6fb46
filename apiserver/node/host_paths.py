"""What a hostPath volume finds on a node. The checks follow upstream's pkg/volume/hostpath/host_path.go.

A node has the files of this machine, and what pods have made there with DirectoryOrCreate and FileOrCreate.
For a simulated container it also has what every Linux node has, so that a node agent's manifest runs anywhere.
"""

import os
import stat
from collections import defaultdict
from pathlib import PurePosixPath

from apiserver.meta import Object
from apiserver.node.sources import ConfigError

# By a hostPath's type, the kind of file that it asks for, and the kubelet's word for that.
_TYPES = {
    "Directory": (stat.S_IFDIR, "directory"),
    "DirectoryOrCreate": (stat.S_IFDIR, "directory"),
    "File": (stat.S_IFREG, "file"),
    "FileOrCreate": (stat.S_IFREG, "file"),
    "Socket": (stat.S_IFSOCK, "socket file"),
    "CharDevice": (stat.S_IFCHR, "character device"),
    "BlockDevice": (stat.S_IFBLK, "block device"),
}
_USUAL_FOLDERS = """
    /boot /dev /etc/cni/net.d /etc/kubernetes/manifests /etc/kubernetes/pki /etc/ssl/certs /home /lib/modules /mnt
    /opt/cni/bin /proc/sys/kernel /proc/sys/net /run/netns /run/systemd /run/udev /sys/class /sys/devices /sys/fs/bpf
    /sys/fs/cgroup /sys/kernel/debug /sys/kernel/tracing /tmp /usr/bin /usr/lib /usr/local/bin /usr/share/zoneinfo
    /usr/src /var/lib/cni /var/lib/containerd /var/lib/kubelet/device-plugins /var/lib/kubelet/plugins
    /var/lib/kubelet/plugins_registry /var/lib/kubelet/pod-resources /var/lib/kubelet/pods /var/log/containers
    /var/log/pods /var/run/netns
"""
_USUAL_FILES = """
    /etc/group /etc/hostname /etc/hosts /etc/localtime /etc/machine-id /etc/os-release /etc/passwd /etc/resolv.conf
    /etc/ssl/certs/ca-certificates.crt /run/xtables.lock /var/lib/kubelet/config.yaml
"""
_USUAL_SOCKETS = """
    /run/containerd/containerd.sock /var/run/containerd/containerd.sock /var/lib/kubelet/device-plugins/kubelet.sock
    /var/lib/kubelet/pod-resources/kubelet.sock
"""
_USUAL_DEVICES = "/dev/fuse /dev/kmsg /dev/net/tun /dev/null /dev/random /dev/urandom"
# The kind of file at each path.
_Disk = dict[str, int]


def _add(disk: _Disk, path: str, kind: int) -> None:
    disk[path] = kind
    for parent in PurePosixPath(path).parents:
        disk[str(parent)] = stat.S_IFDIR


def _usual_disk() -> _Disk:
    disk: _Disk = {}
    kinds = {
        stat.S_IFDIR: _USUAL_FOLDERS,
        stat.S_IFREG: _USUAL_FILES,
        stat.S_IFSOCK: _USUAL_SOCKETS,
        stat.S_IFCHR: _USUAL_DEVICES,
    }
    for kind, paths in kinds.items():
        for path in paths.split():
            _add(disk, path, kind)
    return disk


_USUAL = _usual_disk()


class NodeDisks:
    def __init__(self) -> None:
        self._made: defaultdict[str, _Disk] = defaultdict(dict)

    def mount(self, node: str, source: Object, *, is_simulated: bool) -> None:
        """Raises ConfigError. Nothing is made on this machine."""
        type_ = source.get("type", "")
        path = str(PurePosixPath("/", source["path"].lstrip("/")))
        found = (is_simulated and _USUAL.get(path)) or _kind_on_this_machine(path) or self._made[node].get(path)
        # Without a type nothing is checked, and the container runtime makes a folder if there is nothing.
        wanted, word = _TYPES[type_ or "Directory"]
        if not found and (not type_ or type_.endswith("OrCreate")):
            _add(self._made[node], path, wanted)
        elif type_ and found != wanted:
            raise ConfigError(f"hostPath type check failed: {source['path']} is not a {word}")


def _kind_on_this_machine(path: str) -> int | None:
    try:
        return stat.S_IFMT(os.stat(path).st_mode)
    except (OSError, ValueError):
        return None
