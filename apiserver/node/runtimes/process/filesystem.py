"""A container's view of the files, as bubblewrap's options: the machine's read-only, and its volumes on top."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/")
TEMPORARY = Path("/tmp")
# A container has its own of these. The machine's /run holds the sockets of its services.
_OWN = {
    Path("/proc"): ["--proc"],
    Path("/dev"): ["--dev"],
    Path("/run"): ["--tmpfs"],
    TEMPORARY: ["--tmpfs"],
}


class Mount(NamedTuple):
    source: Path
    target: Path
    is_read_only: bool
    # The machine's own files, in which no place for another mount may be made.
    is_host_path: bool = False


class Filesystem:
    def __init__(self) -> None:
        # By path in the container, the option that puts something there, without its last word, which is that path.
        self._options: dict[Path, list[str]] = dict(_OWN)
        self._read_only: list[Path] = []
        self._show_entries(ROOT)

    def replace_folder(self, folder: Path, shown: Iterable[Path]) -> None:
        """By a writable one that has only these of the machine's entries."""
        self._options[folder] = ["--tmpfs"]
        for path in shown:
            self._show(path)

    def hide(self, path: Path) -> None:
        if self._is_machines(path):
            self._cover(path, path)

    def mount(self, mounts: Sequence[Mount], private: Sequence[Path]) -> None:
        for mount in sorted(mounts, key=lambda each: len(each.target.parts)):
            target = self._resolve(mount.target)
            self._make_room(target, is_folder=mount.source.is_dir())
            self._options = {path: each for path, each in self._options.items() if not path.is_relative_to(target)}
            self._options[target] = ["--ro-bind" if mount.is_host_path else "--bind", str(mount.source)]
            if mount.is_read_only:
                # Not until the end, so that the place for a mount inside it can be made.
                self._read_only.append(target)
            for path in private:
                if mount.is_host_path and path.is_relative_to(mount.source):
                    self._cover(path, target / path.relative_to(mount.source))

    def make_folder(self, path: Path) -> None:
        """As a container's working directory is made if it is missing."""
        path = self._resolve(path)
        if path != ROOT and path not in self._options and not (self._is_machines(path) and path.is_dir()):
            self._make_room(path, is_folder=True)
            self._options[path] = ["--dir"]

    def options(self, *, is_root_read_only: bool, is_superuser: bool) -> list[str]:
        words = []
        for path in sorted(self._options):
            words += [*self._options[path], str(path)]
        read_only = self._read_only.copy()
        own = [ROOT, *(path for path, option in self._options.items() if option == ["--tmpfs"])]
        if is_root_read_only:
            read_only += own
        elif not is_superuser:
            # In an image these belong to root. Here every file belongs to the container's user.
            read_only += [path for path in own if not path.is_relative_to(TEMPORARY)]
        for path in read_only:
            words += ["--remount-ro", str(path)]
        return words

    def _show(self, path: Path) -> None:
        if path.is_symlink():
            self._options.setdefault(path, ["--symlink", os.readlink(path)])
        else:
            self._options.setdefault(path, ["--ro-bind-try", str(path)])

    def _show_entries(self, folder: Path) -> None:
        if os.access(folder, os.R_OK):
            for path in folder.iterdir():
                self._show(path)

    def _cover(self, private: Path, place: Path) -> None:
        self._options = {path: each for path, each in self._options.items() if not path.is_relative_to(place)}
        self._options[place] = ["--tmpfs"] if private.is_dir() else ["--ro-bind", os.devnull]

    def _is_machines(self, path: Path) -> bool:
        """Whether the container finds the machine's files at this path."""
        holder = next((each for each in (path, *path.parents) if each in self._options), None)
        return holder is not None and self._options[holder][0] in ("--ro-bind-try", "--symlink")

    def _resolve(self, path: Path) -> Path:
        """Follows those of the machine's links that the container sees, such as /var/run."""
        resolved = ROOT
        for name in Path(os.path.normpath(ROOT / path)).parts[1:]:
            resolved /= name
            if self._is_machines(resolved):
                resolved = Path(os.path.realpath(resolved))
        return resolved

    def _make_room(self, path: Path, *, is_folder: bool) -> None:
        """Nothing can be made in a read-only folder. So that is replaced by a new one with the same entries."""
        fits = os.path.isdir(path) if is_folder else os.path.isfile(path)
        if fits or not self._is_machines(path.parent):
            return
        folder = next(each for each in path.parents if os.path.isdir(each))
        self._options[folder] = ["--tmpfs"]
        self._show_entries(folder)
