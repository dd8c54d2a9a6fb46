"""The data folder: what survives, what is refused, and a full disk."""

import asyncio
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import pytest

from apiserver.config import StartupError
from apiserver.storage.durable import DurableStore
from apiserver.storage.protocol import ConflictError, Entry, FullError, OutcomeUnknownError, UnavailableError
from apiserver.storage.sqlite_file import SqliteFile
from apiserver.supervisor import Supervisor
from tests.support.objects import CONFIGMAPS, configmap, names
from tests.support.server_process import server_process
from tests.support.serving import served
from tests.support.waiting import eventually

SAMPLE = Path(__file__).parent / "format-1"
EVERYTHING = "\0", "\x7f"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my data?#"


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "store.db", isolation_level=None)) as connection:
        connection.execute(statement)


def files(folder):
    """The -shm file is only an index of the log, which any reader rebuilds."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}


async def test_entries_and_the_revision_survive_a_restart(opened, folder):
    store = await opened(data_dir=folder)
    await store.put("pods/é\0", b"", expected=0)
    await store.put("pods/b", b"2", expected=await store.put("pods/b", b"1", expected=0))
    last = await store.delete("pods/c", expected=await store.put("pods/c", b"3", expected=0))
    before = await store.range(*EVERYTHING)
    await store.close()
    store = await opened(data_dir=folder)
    assert await store.range(*EVERYTHING) == before
    assert await store.put("pods/c", b"4", expected=0) == last + 1
    assert sys.platform == "win32" or {path.stat().st_mode & 0o77 for path in (folder, *folder.iterdir())} == {0}


async def test_a_key_expires_on_time_across_a_restart(opened, folder, clock):
    store = await opened(data_dir=folder)
    for key, ttl in [("events/past", 100), ("events/soon", 300), ("events/never", 0)]:
        await store.put(key, b"", expected=0, ttl=ttl)
    await store.close()

    async def holds(*wanted):
        return [entry.key for entry in (await store.range(*EVERYTHING)).entries] == list(wanted)

    clock.advance(200)
    store = await opened(data_dir=folder)
    await eventually(lambda: holds("events/never", "events/soon"))
    clock.advance(100)
    await eventually(lambda: holds("events/never"))
    await store.close()
    store = await opened(data_dir=folder, read_only=True)
    assert await holds("events/never")


async def test_a_write_shows_only_once_durable_and_waiting_writes_share_a_commit(opened, folder, monkeypatch):
    store, groups, disk = await opened(data_dir=folder), [], threading.Event()
    commit = SqliteFile.commit

    def slow_commit(file, rows):
        groups.append(len(rows))
        disk.wait(30)
        commit(file, rows)

    monkeypatch.setattr(SqliteFile, "commit", slow_commit)
    start = await store.revision()
    first = asyncio.create_task(store.put("pods/a", b"1", expected=0))
    await eventually(lambda: groups)
    rival = asyncio.create_task(store.put("pods/a", b"2", expected=0))
    others = [asyncio.create_task(store.put(f"pods/{n}", b"", expected=0)) for n in range(10)]
    await asyncio.sleep(0)
    assert await store.get("pods/a") == (None, start)
    assert not first.done() and not rival.done()
    first.cancel()
    disk.set()
    with pytest.raises(ConflictError) as conflict:
        await rival
    assert conflict.value.current == Entry("pods/a", b"1", start + 1)
    await asyncio.gather(*others)
    assert groups == [1, 10]


async def test_the_file_stays_bounded_and_shrinks(opened, folder):
    store = await opened(data_dir=folder)

    async def churn(key):
        revision = 0
        for _ in range(60):
            revision = await store.put(key, bytes(100_000), expected=revision)
            assert sum(path.stat().st_size for path in folder.iterdir()) < 10_000_000
        await store.delete(key, expected=revision)

    await asyncio.gather(*(churn(f"pods/{n}") for n in range(10)))
    await store.close()
    assert sum(map(len, files(folder).values())) < 50_000


async def test_a_folder_in_use_is_refused_until_it_is_free(opened, folder):
    store = await opened(data_dir=folder)
    with pytest.raises(StartupError, match="in use"):
        await opened(data_dir=folder)
    await store.put("pods/a", b"", expected=0)
    await store.close()
    assert (await (await opened(data_dir=folder)).get("pods/a"))[0]


def rewrite(change):
    return lambda folder: (folder / "store.db").write_bytes(change((folder / "store.db").read_bytes()))


DAMAGE = {
    "newer format": (lambda folder: sql(folder, "PRAGMA user_version = 2"), "has format 2"),
    "another program's": (lambda folder: sql(folder, "PRAGMA application_id = 7"), "not an apiserver store"),
    "no table": (lambda folder: sql(folder, "DROP TABLE entries"), "damaged"),
    "low counter": (lambda folder: sql(folder, "UPDATE counter SET revision = 1"), "counter"),
    "wrong type": (lambda folder: sql(folder, "UPDATE entries SET revision = 'x'"), "checksum"),
    "empty": (rewrite(lambda data: b""), "damaged"),
    "text": (rewrite(lambda data: b"hello\n" * 1000), "damaged"),
    "cut short": (rewrite(lambda data: data[: len(data) // 2]), "damaged"),
    "zeroed page": (rewrite(lambda data: data[:8192] + bytes(4096) + data[12288:]), "damaged"),
    "changed byte": (rewrite(lambda data: data.replace(b"precious", b"pr3cious")), "checksum of 'pods/a'"),
}


@pytest.mark.parametrize("case", DAMAGE)
async def test_a_bad_file_is_refused_in_one_line_and_left_untouched(opened, folder, case):
    damage, message = DAMAGE[case]
    store = await opened(data_dir=folder)
    await store.put("pods/a", b"precious" + bytes(20_000), expected=0)
    await store.close()
    damage(folder)
    before = files(folder)
    for _ in range(2):
        with pytest.raises(StartupError, match=message) as refusal:
            await opened(data_dir=folder)
    assert "\n" not in str(refusal.value)
    assert files(folder) == before


@pytest.mark.parametrize("case", ["newer format", "file gone", "backup put over it"])
async def test_a_crashed_servers_log_is_never_folded_into_the_wrong_file(opened, folder, tmp_path, case):
    store, crashed = await opened(data_dir=folder), tmp_path / "crashed"
    await store.put("pods/a", b"", expected=0)
    if case == "newer format":
        sql(folder, "PRAGMA user_version = 2")
    shutil.copytree(folder, crashed)
    if case != "newer format":
        (crashed / "store.db").unlink()
    if case == "backup put over it":
        sql(folder, f"VACUUM INTO '{tmp_path}/backup.db'")
        (tmp_path / "backup.db").rename(crashed / "store.db")
    before = files(crashed)
    with pytest.raises(StartupError, match=r"format 2|store\.db-wal"):
        await opened(data_dir=crashed)
    assert before["store.db-wal"] and files(crashed) == before


async def test_a_folder_that_is_a_file_is_refused(opened, folder):
    folder.touch()
    with pytest.raises(StartupError, match="cannot use the data folder"):
        await opened(data_dir=folder)


async def test_a_bug_in_a_commit_that_nobody_waits_for_is_reported(folder, clock, monkeypatch):
    supervisor = Supervisor()
    store = await DurableStore.open(folder, clock, supervisor)
    await store.put("events/a", b"", expected=0, ttl=100)
    monkeypatch.setattr(SqliteFile, "commit", lambda *_: 1 / 0)
    clock.advance(100)
    await asyncio.wait_for(supervisor.has_failed.wait(), 10)
    await store.close()
    assert isinstance(supervisor.failures[0].error, ZeroDivisionError)


async def test_the_documented_backup_restores_with_revisions_never_seen_before(opened, folder, tmp_path):
    page = (Path(__file__).parents[2] / "docs/storage.md").read_text()
    script = next(line for line in page.splitlines() if line.startswith("python3 -c")).split('"')[1]
    store, restored = await opened(data_dir=folder), tmp_path / "restored"
    kept = await store.put("pods/a", b"1", expected=0)
    restored.mkdir()
    subprocess.run([sys.executable, "-c", script, folder / "store.db", restored / "store.db"], check=True)
    later = await store.put("pods/b", b"2", expected=0)
    store = await opened(data_dir=restored)
    page = await store.range(*EVERYTHING)
    assert page.entries == [Entry("pods/a", b"1", kept)]
    assert store.compacted == page.revision > later
    await store.close()
    assert await (await opened(data_dir=restored)).revision() == page.revision


async def test_a_store_of_format_1_opens(folder):
    """The sample must never be made again: it stands for the files that users have."""
    shutil.copytree(SAMPLE, folder)
    async with served(data_dir=folder) as api:
        kept = await api.get(f"{CONFIGMAPS}/kept")
        assert (kept["data"], kept["metadata"]["resourceVersion"]) == ({"greeting": "héllo"}, "1798202613754047")
        assert names(await api.get(CONFIGMAPS)) == ["kept", "only-in-the-log"]
        assert (await api.registry.store.get("samples/lasting"))[0].value == b"\0\xff"

        async def has_expired():
            return not (await api.registry.store.get("samples/expired"))[0]

        await eventually(has_expired)
        await api.put(f"{CONFIGMAPS}/kept", {**kept, "data": {}})


async def test_read_only_changes_no_file(opened, folder):
    with pytest.raises(StartupError, match="there is no"):
        await opened(data_dir=folder, read_only=True)
    async with served(data_dir=folder) as api:
        await api.post(CONFIGMAPS, configmap("a"))
    before = files(folder)
    async with served(data_dir=folder, read_only=True) as api:
        assert names(await api.get(CONFIGMAPS)) == ["a"]
        await api.post(CONFIGMAPS, configmap("b"), expect=403)
    assert files(folder) == before


@pytest.mark.parametrize(
    ("code", "error"),
    [
        (sqlite3.SQLITE_FULL, FullError),
        (sqlite3.SQLITE_BUSY, UnavailableError),
        (sqlite3.SQLITE_IOERR_FSYNC, OutcomeUnknownError),
    ],
)
async def test_a_failed_commit_says_whether_it_may_have_been_stored(opened, folder, monkeypatch, code, error):
    class Failing(sqlite3.Connection):
        def execute(self, statement, *parameters):
            if failures and statement.startswith("INSERT"):
                raise failures.pop()
            return super().execute(statement, *parameters)

    failures = [sqlite3.OperationalError("failed")]
    failures[0].sqlite_errorcode = code
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Failing))
    store = await opened(data_dir=folder)
    start = await store.revision()
    with pytest.raises(error) as failure:
        await store.put("pods/a", b"1", expected=0)
    assert type(failure.value) is error
    assert await store.put("pods/a", b"2", expected=0) == start + 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, to limit another process's files")
async def test_a_full_disk_refuses_writes_loses_none_and_needs_no_restart(folder, tmp_path):
    import resource

    with server_process(tmp_path / "server.log", f"--data-dir={folder}") as server:
        await server.start()
        _, unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        with httpx.Client(base_url=f"{server.url}/api/v1/namespaces/default", trust_env=False) as http:

            def create(number):
                return http.post("/configmaps", json=configmap(f"c{number:03}", text="x" * 50_000))

            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1_000_000, unlimited))
            answers = [create(number) for number in range(60)]
            assert {answer.status_code for answer in answers} == {201, 507}
            assert answers[-1].json()["reason"] == "InsufficientStorage"
            assert "out of space" in server.log.read_text()
            stored = [answer.json()["metadata"]["name"] for answer in answers if answer.is_success]
            assert names(http.get("/configmaps").json()) == stored
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
            assert create(100).status_code == 201
            server.kill()
            await server.start()
            assert names(http.get("/configmaps").json()) == [*stored, "c100"]
