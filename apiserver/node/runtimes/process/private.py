"""What no container may see of this machine: the server's keys and data, the user's kubeconfigs, and Unix sockets."""

import dataclasses
import fnmatch
import glob
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from apiserver.config import Config

# The settings that name a user's own files, and no secret of the server's.
_PUBLIC_SETTINGS = ("load", "script_files", "images")
# The temporary folder of any server, which holds its keys.
_SERVER_FOLDER = "apiserver-" + "[a-z0-9_]" * 8
# Where kubectl, key agents and container engines keep keys and sockets. These stay hidden if they are made later.
_IN_HOME = (".kube", ".kube/config", ".ssh", ".gnupg", ".1password", ".docker", ".colima", ".lima", ".rd/docker.sock")
_ENGINES = ("/run/docker.sock", "/run/containerd", "/run/podman", "/run/crio", "/run/user")
_SOCKET_VARIABLES = (
    "XDG_RUNTIME_DIR",
    "SSH_AUTH_SOCK",
    "GNUPGHOME",
    "DOCKER_HOST",
    "CONTAINER_HOST",
    "BUILDKIT_HOST",
    "DBUS_SESSION_BUS_ADDRESS",
)
_SERVICES_FOLDER = Path("/run")


class Hidden:
    """Hidden paths, which need not exist. Their folders are already resolved. A pattern's last part is a glob."""

    def __init__(self, paths: Iterable[Path], patterns: Iterable[Path] = ()) -> None:
        self._paths = set(paths)
        self._patterns = list(patterns)
        # The folders on the way to something hidden.
        self.folders = {folder for path in (*self._paths, *self._patterns) for folder in path.parents}

    def __contains__(self, path: Path) -> bool:
        return path in self._paths or any(
            path.parent == pattern.parent and fnmatch.fnmatchcase(path.name, pattern.name) for pattern in self._patterns
        )

    def covers(self, path: Path) -> bool:
        """Whether the path is hidden, or inside a hidden folder."""
        return any(each in self for each in (path, *path.parents))

    def including(self, paths: Iterable[Path]) -> "Hidden":
        return Hidden({*self._paths, *paths}, self._patterns)


class PrivateFiles:
    def __init__(self, config: Config) -> None:
        kubeconfigs = [Path(each) for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
        self._paths = [path.absolute() for path in (*_paths_in(config), *kubeconfigs, *_usual_places())]
        self._patterns = []
        temporary = Path(tempfile.gettempdir()).resolve()
        if not Hidden([], [temporary / _SERVER_FOLDER]).covers(Path.cwd()):
            self._patterns.append(temporary / _SERVER_FOLDER)
        if log := config.audit_log_file:
            # Its events can hold Secrets, and so can those in its rotated files.
            rotated = f"{glob.escape(log.stem)}-????-??-??T*{glob.escape(log.suffix)}"
            self._paths.append(log)
            self._patterns.append(log.parent.resolve() / rotated)

    def hidden_now(self) -> tuple[Hidden, Hidden]:
        """What is hidden among the machine's files, and the part of it that even a hostPath volume does not show."""
        sockets = _bound_sockets()
        services = [path for path in sockets if path.is_relative_to(_SERVICES_FOLDER)]
        # A link may be replaced by a file, so both it and its target count.
        paths = [Path(os.path.realpath(path)) for path in self._paths]
        paths += [Path(os.path.realpath(path.parent), path.name) for path in self._paths]
        # KUBECONFIG=/dev/null is a common way to say "none".
        always = Hidden({*paths, *services} - {Path(os.devnull)}, self._patterns)
        return always.including(sockets), always


def _paths_in(setting: object) -> Iterator[Path]:
    """Every file and folder that the server was given, so that a new setting's files are hidden by default."""
    if isinstance(setting, Path):
        yield setting
    elif isinstance(setting, tuple):
        for each in setting:
            yield from _paths_in(each)
    elif dataclasses.is_dataclass(setting):
        for field in dataclasses.fields(setting):
            if field.name not in _PUBLIC_SETTINGS:
                yield from _paths_in(getattr(setting, field.name))


def _usual_places() -> list[Path]:
    places = [*(Path.home() / name for name in _IN_HOME), *map(Path, _ENGINES)]
    for name in _SOCKET_VARIABLES:
        if found := re.fullmatch(r"(?:unix://|unix:path=)?(/[^,;]+).*", os.environ.get(name, "")):
            places.append(Path(found[1]))
    # Some CI systems set XDG_RUNTIME_DIR to the home or the temporary folder, which containers cannot do without.
    needed = [Path.cwd(), Path.home(), Path(sys.prefix), Path(tempfile.gettempdir())]
    return [place for place in places if not any(each.is_relative_to(place) for each in needed)]


def _bound_sockets() -> set[Path]:
    """The machine's Unix sockets that have an absolute path. A read-only mount would not prevent connecting to them."""
    lines = os.fsdecode(Path("/proc/self/net/unix").read_bytes()).splitlines()
    names = {line.split(maxsplit=7)[-1] for line in lines if " /" in line}
    paths = (Path(os.path.realpath(name)) for name in names if name.startswith("/"))
    return {path for path in paths if os.path.exists(path)}
