"""The ordered history of an embedded store, which keeps none that outlives a kill. It does what etcd's log does.

Each line is a revision, a key and a value, with tabs between them. A delete has no value. A line with no key says
that a data folder was opened at that revision, so that whatever was noted beyond it was never committed.
"""

import os

from apiserver.storage.durable import DurableStore
from apiserver.storage.embedded import EmbeddedStore
from apiserver.storage.sqlite_file import SqliteFile
from tests.robustness.history import Write


def keep(path):
    """In the server's process: has its store note every write."""
    file = path.open("a+b", buffering=0)
    apply, commit, open_file = EmbeddedStore._apply, SqliteFile.commit, SqliteFile.open

    def note(revision, key, value):
        file.write(b"%d\t%s\t%s\n" % (revision, key.encode(), value or b""))

    def noting_apply(store, key, value, *rest):
        revision = apply(store, key, value, *rest)
        if not isinstance(store, DurableStore):
            note(revision, key, value)
        return revision

    def noting_commit(sqlite, rows):
        # Before the commit, since the process may not live to see it end.
        for row in rows:
            note(row.revision, row.key, row.value)
        commit(sqlite, rows)

    def noting_open(sqlite):
        revision, rows = open_file(sqlite)
        _drop_torn_line(file)
        note(revision, "", None)
        return revision, rows

    EmbeddedStore._apply = noting_apply
    SqliteFile.commit = noting_commit
    SqliteFile.open = noting_open


def _drop_torn_line(file):
    start = file.seek(max(0, os.fstat(file.fileno()).st_size - 2**21))
    file.truncate(start + file.readall().rfind(b"\n") + 1)


class Journal:
    """Reads what `keep` has noted, as a Witness reads etcd."""

    def __init__(self, path, prefix):
        self._path = path
        self._prefix = prefix
        self._offset = 0
        self.writes = []
        self.revision = 0

    async def begin(self):
        self._offset = self._path.stat().st_size

    async def catch_up(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    self._record(*line[:-1].split(b"\t", 2))

    def _record(self, revision, key, value):
        self.revision = int(revision)
        if not key:
            while self.writes and self.writes[-1].revision > self.revision:
                self.writes.pop()
        elif key.decode().startswith(self._prefix):
            self.writes.append(Write(self.revision, key.decode(), value or None))
