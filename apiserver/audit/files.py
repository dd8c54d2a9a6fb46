"""The file that audit events are appended to, rotated under the names that kube-apiserver gives."""

import glob
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from apiserver.config import Config

_MEGABYTE = 1024 * 1024
# What a --audit-log-maxsize of 0 stands for.
_USUAL_MEGABYTES = 100
_STAMP = "%Y-%m-%dT%H-%M-%S.%f"


class StandardOutput:
    def write(self, line: bytes) -> None:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()

    def close(self) -> None:
        """Standard output stays open."""


class RotatingFile:
    """Raises OSError."""

    def __init__(self, path: Path, config: Config) -> None:
        self._path = path
        self._largest = (config.audit_log_maxsize or _USUAL_MEGABYTES) * _MEGABYTE
        self._most_backups = config.audit_log_maxbackup
        self._most_days = config.audit_log_maxage
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._remove_old_backups()
        self._file = self._open()

    def write(self, line: bytes) -> None:
        size = os.fstat(self._file.fileno()).st_size
        if size and size + len(line) > self._largest:
            self._rotate()
        if self._file.write(line) != len(line):
            raise OSError("only a part of an event was written")

    def close(self) -> None:
        self._file.close()

    def _open(self) -> BinaryIO:
        # Events can hold Secrets.
        return open(self._path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600))

    def _rotate(self) -> None:
        moment = datetime.now(UTC)
        while self._backup_at(moment).exists():
            moment += timedelta(milliseconds=1)
        self._file.close()
        try:
            self._path.rename(self._backup_at(moment))
        finally:
            self._file = self._open()
        self._remove_old_backups()

    def _backup_at(self, moment: datetime) -> Path:
        return self._path.with_stem(f"{self._path.stem}-{moment.strftime(_STAMP)[:-3]}")

    def _remove_old_backups(self) -> None:
        """A limit of 0 means no limit."""
        backups: dict[datetime, Path] = {}
        for path in self._path.parent.glob(f"{glob.escape(self._path.stem)}-*{glob.escape(self._path.suffix)}"):
            stamp = path.name.removeprefix(f"{self._path.stem}-").removesuffix(self._path.suffix)
            try:
                backups[datetime.strptime(stamp, _STAMP).replace(tzinfo=UTC)] = path
            except ValueError:
                continue  # Somebody else's file.
        now = datetime.now(UTC)
        for newer, moment in enumerate(sorted(backups, reverse=True)):
            if 0 < self._most_backups <= newer or 0 < self._most_days <= (now - moment).days:
                backups[moment].unlink()
