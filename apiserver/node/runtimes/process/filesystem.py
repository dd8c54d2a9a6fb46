"""A container's view of the files, as bubblewrap's options: the machine's or its image's, and its volumes on top.

Nothing is hidden by a mount on top of it: that needs the file to exist, and ends when the file is replaced.
Instead, each folder on the way to a hidden path is rebuilt from the entries that it has now, without the hidden ones.
"""

import errno
import os
import re
import tempfile
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from apiserver.node.runtimes.process.private import Hidden

ROOT = Path("/")
TEMPORARY = Path("/tmp")
# A container has its own of these. The machine's /run holds the sockets of its services.
_OWN = {
    Path("/proc"): ["--proc"],
    Path("/dev"): ["--dev"],
    Path("/run"): ["--tmpfs"],
    TEMPORARY: ["--tmpfs"],
}
# Each entry of a rebuilt folder is a mount. Bubblewrap takes at most 3,000 mounts, in quadratic time.
_MOST_ENTRIES = 500
# As many links in one path as Linux follows.
_MOST_LINKS = 40


class Mount(NamedTuple):
    source: Path
    target: Path
    is_read_only: bool
    # These are the machine's own files, so no mount point may be created inside them.
    is_host_path: bool = False
    # For an image's files, as in a Layer.
    copy: Path | None = None


class Layer(NamedTuple):
    """A file or folder of the container's image."""

    source: Path
    # Where the spawner puts the container's own copy of it.
    copy: Path
    target: Path


class Filesystem:
    def __init__(self, hidden: Hidden, words: str, working_directory: Path, layers: Sequence[Layer] = ()) -> None:
        """`words` is all the text in which the container may name a path: its command, its variables and the like."""
        self._hidden = hidden
        self._words = words
        # By path in the container, the bubblewrap option that mounts something there, without that path.
        self._options: dict[Path, list[str]] = dict(_OWN)
        self._read_only: set[Path] = set()
        self._volumes: list[Path] = []
        # By path in the container, the files of the image that it has a copy of.
        self._copied: dict[Path, Path] = {}
        if not any(layer.target == ROOT for layer in layers):
            self._show_machine(working_directory)
        for layer in sorted(layers, key=lambda each: len(each.target.parts)):
            self._add_layer(layer)

    def mount(self, mounts: Sequence[Mount], hidden_in_host_paths: Hidden) -> None:
        for mount in sorted(mounts, key=lambda each: len(each.target.parts)):
            target = self._resolve(mount.target)
            self._make_mount_point(target, is_folder=mount.source.is_dir())
            self._clear(target)
            self._volumes.append(target)
            if mount.is_host_path or mount.copy:
                self._show(mount.source, target, hidden_in_host_paths, mount.copy)
            else:
                self._options[target] = ["--bind", str(mount.source)]
            if mount.is_read_only:
                # It is remounted read-only last, so that mount points can first be created inside it.
                self._read_only.add(target)

    def make_folder(self, path: Path) -> None:
        """As a container's working directory is made if it is missing."""
        path = self._resolve(path)
        if path != ROOT and path not in self._options and not (self._shows_machines_files(path) and path.is_dir()):
            self._make_mount_point(path, is_folder=True)
            self._options[path] = ["--dir"]

    def options(self, *, is_root_read_only: bool, is_superuser: bool, is_images_user: bool) -> list[str]:
        words = []
        for path in sorted(self._options):
            words += [*self._options[path], str(path)]
        read_only = self._read_only | {path for path in self._copied if self._is_in_volume(path)}
        own = {ROOT, *self._copied, *(path for path, option in self._options.items() if option == ["--tmpfs"])}
        if is_root_read_only:
            read_only.update(own)
        elif not is_superuser:
            # In an image these belong to root. Here every file belongs to the container's user.
            if is_images_user:
                own -= self._copied.keys()
            read_only.update(path for path in own if not path.is_relative_to(TEMPORARY))
        for path in sorted(read_only):
            words += ["--remount-ro", str(path)]
        return words

    def _show_machine(self, working_directory: Path) -> None:
        self._show_entries(ROOT, ROOT, self._hidden)
        # The machine's temporary folders are full of other programs' files, so a container has its own.
        for folder in sorted({TEMPORARY, Path(tempfile.gettempdir()).resolve()} - {working_directory}):
            self._clear(folder)
            self._options[folder] = ["--tmpfs"]
            for name in self._named_entries(folder):
                self._show(folder / name, folder / name, self._hidden)

    def _add_layer(self, layer: Layer) -> None:
        if layer.target == ROOT:
            self._options[Path("/sys")] = ["--ro-bind-try", "/sys"]
            del self._options[Path("/run")]
            if (layer.source / "tmp").is_dir() and not (layer.source / "tmp").is_symlink():
                # As a mount of its own, it stays writable for every user.
                del self._options[TEMPORARY]
                self._show(layer.source / "tmp", TEMPORARY, self._hidden, layer.copy / "tmp")
            target = ROOT
        else:
            target = self._resolve(layer.target)
            self._make_mount_point(target, is_folder=layer.source.is_dir())
            self._clear(target)
        self._show(layer.source, target, self._hidden, layer.copy)

    def _show(self, source: Path, target: Path, hidden: Hidden, copy: Path | None = None) -> None:
        """Read-only, unless there is a `copy` of the source to show."""
        if source in hidden or target in self._options:
            return
        if os.path.islink(source):
            with suppress(FileNotFoundError):
                self._options[target] = ["--symlink", os.readlink(source)]
        elif source in hidden.folders and os.path.isdir(source):
            self._options[target] = ["--tmpfs"]
            if copy:
                self._copied[target] = source
            else:
                self._read_only.add(target)
            self._show_entries(source, target, hidden, copy)
        elif copy:
            if os.path.isdir(source) or os.path.isfile(source):
                self._options[target] = ["--bind", str(copy)]
                self._copied[target] = source
        else:
            self._options[target] = ["--ro-bind-try", str(source)]

    def _show_entries(self, source: Path, target: Path, hidden: Hidden, copy: Path | None = None) -> None:
        """Of a folder that is too full or cannot be listed, only the entries that the container names."""
        names = None
        with suppress(OSError):
            names = os.listdir(source)
        if names is None or len(names) > _MOST_ENTRIES:
            names = self._named_entries(source)
        for name in names:
            # Bubblewrap passes over an entry that has gone, but not one that it may not look at.
            if os.path.lexists(source / name):
                self._show(source / name, target / name, hidden, copy and copy / name)

    def _named_entries(self, folder: Path) -> list[str]:
        names = set(re.findall(rf"{re.escape(str(folder))}/([\w.+@-]+)", self._words)) - {".", ".."}
        return [name for name in names if os.path.lexists(folder / name)]

    def _clear(self, place: Path) -> None:
        """Forgets what was to be at this path, and below it."""
        below = os.path.join(place, "")
        for path in [path for path in self._options if f"{path}/".startswith(below)]:
            del self._options[path]
            self._read_only.discard(path)
            self._copied.pop(path, None)

    def _nearest_mount(self, path: Path) -> Path:
        """The mount or link that decides what is at this path."""
        return next((each for each in (path, *path.parents) if each in self._options), ROOT)

    def _shows_machines_files(self, path: Path) -> bool:
        """Whether the container finds the machine's files at this path."""
        holder = self._nearest_mount(path)
        is_shown = holder in self._options and self._options[holder][0] in ("--ro-bind-try", "--symlink")
        return is_shown and not self._is_in_volume(path)

    def _is_in_volume(self, path: Path) -> bool:
        return any(path.is_relative_to(volume) for volume in self._volumes)

    def _resolve(self, path: Path) -> Path:
        """Follows the links that the container sees outside its volumes, such as /var/run. Raises OSError."""
        resolved = ROOT
        names = deque(Path(os.path.normpath(ROOT / path)).parts)
        links = 0
        while names:
            step = Path(os.path.normpath(resolved / names.popleft()))
            if (link := self._link_at(step)) is None:
                resolved = step
                continue
            links += 1
            if links > _MOST_LINKS:
                raise OSError(f"{path}: {os.strerror(errno.ELOOP)}")
            names.extendleft(reversed(Path(link).parts))
        return resolved

    def _link_at(self, path: Path) -> str | None:
        if self._is_in_volume(path):
            return None
        holder = self._nearest_mount(path)
        match self._options.get(holder):
            case ["--symlink", link]:
                return link
            case ["--ro-bind-try", _]:
                source = path
            case ["--bind", _] if holder in self._copied:
                source = self._copied[holder] / path.relative_to(holder)
            case _:
                return None
        return os.readlink(source) if os.path.islink(source) else None

    def _make_mount_point(self, path: Path, *, is_folder: bool) -> None:
        """No mount point can be created in a read-only folder. So that is replaced by a tmpfs with the same entries."""
        if os.path.isdir(path) if is_folder else os.path.isfile(path):
            return
        if self._shows_machines_files(path.parent):
            folder = next(each for each in path.parents if os.path.isdir(each))
            self._options[folder] = ["--tmpfs"]
            self._show_entries(folder, folder, self._hidden)
        elif not self._is_in_volume(path):
            # A folder that is rebuilt already becomes the container's own in the same way.
            self._read_only.discard(self._nearest_mount(path.parent))
