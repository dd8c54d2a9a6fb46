"""What the Store protocol promises, on every store."""

import asyncio
import random
from contextlib import aclosing

import pytest

from apiserver.storage.protocol import (
    COMPACTION_SECONDS,
    LARGEST_VALUE,
    Batch,
    Change,
    CompactedError,
    ConflictError,
    Entry,
    FutureRevisionError,
    prefix_end,
)
from tests.support.stores import changes_until
from tests.support.waiting import eventually

PODS = "pods/", prefix_end("pods/")


@pytest.fixture(params=["memory", "sqlite", "etcd", "etcd-3.4"])
def kind(request):
    return request.param


@pytest.fixture
async def store(opened, settings):
    return await opened(**settings)


async def test_each_write_takes_the_next_revision(store):
    start = await store.revision()
    assert await store.get("pods/a") == (None, start)
    assert await store.put("pods/a", b"1", expected=0) == start + 1
    assert await store.put("nodes/a", b"2", expected=0) == start + 2
    assert await store.get("pods/a") == (Entry("pods/a", b"1", start + 1), start + 2)
    assert await store.delete("pods/a", expected=start + 1) == start + 3
    assert await store.get("pods/a") == (None, start + 3)
    assert await store.revision() == start + 3


async def test_a_failed_condition_writes_nothing_and_tells_what_is_there(store):
    revision = await store.put("pods/a", b"1", expected=0)
    current = Entry("pods/a", b"1", revision)
    for write, found in [
        (store.put("pods/a", b"2", expected=0), current),
        (store.put("pods/a", b"2", expected=revision + 1), current),
        (store.delete("pods/a", expected=revision + 1), current),
        (store.put("pods/b", b"2", expected=revision), None),
        (store.delete("pods/b", expected=revision), None),
    ]:
        with pytest.raises(ConflictError) as conflict:
            await write
        assert conflict.value.current == found
    assert await store.revision() == revision


async def test_of_racing_writes_one_wins(store):
    writes = [store.put("pods/a", b"%d" % n, expected=0) for n in range(20)]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    (winner,) = [n for n, outcome in enumerate(outcomes) if isinstance(outcome, int)]
    stored = Entry("pods/a", b"%d" % winner, outcomes.pop(winner))
    assert [conflict.current for conflict in outcomes] == [stored] * 19


async def test_concurrent_writes_get_revisions_of_their_own(store):
    start = await store.revision()
    revisions = await asyncio.gather(*(store.put(f"pods/{n:03}", b"", expected=0) for n in range(300)))
    assert sorted(revisions) == list(range(start + 1, start + 301))
    assert [entry.revision for entry in (await store.range(*PODS)).entries] == revisions


async def test_the_revision_is_never_behind_an_acknowledged_write(store):
    async def write_then_ask(key):
        revision = 0
        for _ in range(15):
            revision = await store.put(key, b"", expected=revision)
            assert await store.revision() >= revision

    await asyncio.gather(*(write_then_ask(f"pods/{n}") for n in range(8)))


async def test_any_bytes_come_back_and_keys_are_in_byte_order(store):
    large = bytes(LARGEST_VALUE)
    values = {"a": b"", "a\0b": b"\0\xff", "a-b": large, "a/b": large, "b": large, "é": b"'", "\uffff": b"", "😀": b""}
    for name in reversed(values):
        await store.put(f"pods/{name}", values[name], expected=0)
    page = await store.range(*PODS)
    assert [(entry.key[5:], entry.value) for entry in page.entries] == list(values.items())


async def test_a_range_ends_at_the_slash(store):
    for key in ["pods", "pods/a", "pods0", "podsx/a"]:
        await store.put(key, b"", expected=0)
    assert [entry.key for entry in (await store.range(*PODS)).entries] == ["pods/a"]
    for bounds in [("nodes/", "nodes0"), ("pods/a", "pods/a"), ("pods/z", "pods/a")]:
        page = await store.range(*bounds)
        assert (page.entries, page.count, page.revision) == ([], 0, await store.revision())


async def test_every_past_revision_reads_as_it_was(store):
    rng, state, states = random.Random(1), {}, {await store.revision(): []}
    for step in range(40):
        key = f"pods/{rng.randrange(8)}"
        expected = state[key].revision if key in state else 0
        if expected and rng.random() < 0.4:
            revision = await store.delete(key, expected=state.pop(key).revision)
        else:
            revision = await store.put(key, b"%d" % step, expected=expected)
            state[key] = Entry(key, b"%d" % step, revision)
        states[revision] = [state[key] for key in sorted(state)]
    for revision, entries in states.items():
        start, limit = f"pods/{rng.randrange(4)}", rng.randrange(4)
        wanted = [entry for entry in entries if entry.key >= start]
        page = await store.range(start, PODS[1], revision=revision, limit=limit)
        assert (page.entries, page.count, page.revision) == (wanted[: limit or None], len(wanted), revision)
    with pytest.raises(FutureRevisionError):
        await store.range(*PODS, revision=revision + 1)


async def test_follow_gives_past_and_new_changes_in_order(store):
    start = await store.revision()
    first = await store.put("pods/a", b"1", expected=0)
    async with aclosing(store.follow(start)) as batches:
        assert await anext(batches) == Batch([], start)
        assert await changes_until(batches, first) == [Change("pods/a", first, b"1")]
        await store.put("nodes/n", b"2", expected=0)
        last = await store.delete("pods/a", expected=first)
        changes = await changes_until(batches, last)
    assert [(each.key, each.revision, each.value) for each in changes] == [
        ("nodes/n", first + 1, b"2"),
        ("pods/a", last, None),
    ]
    assert store.hurry(last)
    assert store.at_hand(last) is None


async def test_a_watch_gives_its_prefix_with_previous_entries_and_moves_on_with_the_rest(store):
    start = await store.revision()
    created = await store.put("pods/a", b"1", expected=0)
    updated = await store.put("pods/a", b"2", expected=created)
    async with aclosing(store.watch("pods/", start)) as early, aclosing(store.watch("pods/", updated)) as late:
        assert await changes_until(early, updated) == [
            Change("pods/a", created, b"1"),
            Change("pods/a", updated, b"2", Entry("pods/a", b"1", created)),
        ]
        deleted = await store.delete("pods/a", expected=updated)
        elsewhere = await store.put("podsx/a", b"", expected=0)
        for batches in (early, late):
            deletion = Change("pods/a", deleted, None, Entry("pods/a", b"2", updated))
            assert await changes_until(batches, elsewhere) == [deletion]


async def test_a_watch_from_a_future_revision_waits_for_it(store):
    start = await store.revision()
    async with aclosing(store.watch("pods/", start + 2)) as batches:
        seen = asyncio.create_task(changes_until(batches, start + 3))
        for name in "abc":
            await store.put(f"pods/{name}", b"", expected=0)
        assert [change.key for change in await seen] == ["pods/c"]


async def test_compaction_refuses_older_reads_and_never_hides_a_delete(store):
    created = await store.put("pods/a", b"1", expected=0)
    deleted = await store.delete("pods/a", expected=created)
    last = await store.put("pods/b", b"2", expected=0)
    await store.compact(deleted)
    await store.compact(created)
    assert store.compacted == deleted
    with pytest.raises(CompactedError):
        await store.range(*PODS, revision=created)
    assert (await store.range(*PODS, revision=deleted)).entries == []
    for watch in (store.follow, lambda after: store.watch("pods/", after)):
        async with aclosing(watch(created)) as batches:
            with pytest.raises(CompactedError):
                await changes_until(batches, last)
        async with aclosing(watch(deleted)) as batches:
            assert await changes_until(batches, last) == [Change("pods/b", last, b"2")]


async def test_each_round_compacts_what_is_older_than_the_round_before(store, clock):
    start = await store.revision()
    await store.put("pods/a", b"", expected=0)
    last = await store.put("pods/b", b"", expected=0)
    clock.advance(COMPACTION_SECONDS)
    await eventually(lambda: store.compacted == start and all(timer.due > clock.monotonic() for timer in clock.timers))
    assert (await store.range(*PODS, revision=start)).entries == []
    clock.advance(COMPACTION_SECONDS)
    await eventually(lambda: store.compacted >= last)
    with pytest.raises(CompactedError):
        await store.range(*PODS, revision=start)


async def test_keys_expire_one_a_revision_unless_written_again(store, clock):
    kept = await store.put("events/kept", b"", expected=0, ttl=1)
    renewed = await store.put("events/renewed", b"", expected=0, ttl=1)
    await store.put("events/kept", b"", expected=kept)
    await store.put("events/renewed", b"", expected=renewed, ttl=100)
    await store.put("events/a", b"", expected=0, ttl=1)
    last = await store.put("events/b", b"", expected=0, ttl=1)
    # etcd keeps its own time.
    clock.advance(2)
    async with aclosing(store.follow(last)) as batches:
        changes = await changes_until(batches, last + 2)
    assert {(change.key, change.value) for change in changes} == {("events/a", None), ("events/b", None)}
    assert [entry.key for entry in (await store.range("events/", "events0")).entries] == [
        "events/kept",
        "events/renewed",
    ]
