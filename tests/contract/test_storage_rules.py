"""The parts of the contract that need a hand on the store or the clock. They hold whether ready or paused."""

import asyncio
import json
from itertools import product

import pytest

from apiserver.cacher import fallback, feed
from tests.support.configmaps import STREAM, change, contents, make
from tests.support.objects import CONFIGMAPS, configmap, names, version
from tests.support.waiting import eventually

A = f"{CONFIGMAPS}/a"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(feed, "FRESHNESS_SECONDS", 0.01)


async def write_directly(api, name, value):
    key = f"configmaps/{api.ns}/{name}"
    entry, _ = await api.store.get(key)
    return await api.store.put(key, value, expected=entry.revision if entry else 0)


async def watchers_are(api, count):
    await eventually(lambda: len(api.cacher.watchers) == count)


async def test_every_read_says_who_served_it(api):
    made = await make(api, "a")
    for path, query in [
        (A, {}),
        (A, {"resourceVersion": 0}),
        (CONFIGMAPS, {}),
        (CONFIGMAPS, {"resourceVersion": made, "limit": 1}),
    ]:
        await api.get(path, **query)
        assert api.last.headers["X-Served-By"] == api.source
    await api.get(f"{CONFIGMAPS}/absent", expect=404)
    assert api.last.headers["X-Served-By"] == api.source
    assert (await api.watch(CONFIGMAPS)).response.headers["X-Served-By"] == api.source


async def test_storage_error_spares_only_what_a_ready_cacher_can_answer(api):
    await api.get(A, resourceVersion=await make(api, "a"))
    await api.post("/debug/faults", {"type": "storage-down"})
    for path in (A, CONFIGMAPS):
        await api.get(path, resourceVersion=0, expect=200 if api.source == "cache" else 503)
        await api.get(path, expect=503)
    await api.post(CONFIGMAPS, configmap("b"), expect=503)
    await api.get("/readyz", expect=500)
    await api.delete("/debug/faults")
    assert names(await api.get(CONFIGMAPS)) == ["a"]


async def test_future_version_times_out(api, impatient):
    future = int(await make(api, "a")) + 10**6
    for path, query in [(A, {}), (CONFIGMAPS, {}), (CONFIGMAPS, {"resourceVersionMatch": "Exact"})]:
        status = await api.get(path, resourceVersion=future, expect=504, **query)
        assert (status["details"]["causes"][0]["reason"], api.last.headers["Retry-After"]) == (
            "ResourceVersionTooLarge",
            "1",
        )
    events = await api.watch(CONFIGMAPS, resourceVersion=future, **STREAM)
    error = await events.next()
    assert (error["type"], error["object"]["code"], await events.next()) == ("ERROR", 504, None)


async def test_read_waits_for_a_version_that_is_on_its_way(api):
    waiting = asyncio.create_task(api.get(CONFIGMAPS, resourceVersion=int(await make(api, "a")) + 1))
    await eventually(lambda: api.server.observer.in_flight)
    await make(api, "b")
    assert names(await waiting) == ["a", "b"]


async def test_watch_from_a_future_version_sends_nothing_older(api):
    events = await api.watch(CONFIGMAPS, resourceVersion=int(await make(api, "a")) + 1)
    await make(api, "skipped", "seen")
    assert await events.take(1) == [("ADDED", "seen")]


async def test_compacted_pages_expire_with_a_token_that_goes_on(api):
    old = await make(api, "a", "b")
    token = (await api.get(CONFIGMAPS, limit=1))["metadata"]["continue"]
    await api.store.compact(int(await make(api, "c")))
    await api.get(CONFIGMAPS, resourceVersion=old, resourceVersionMatch="Exact", expect=410)
    status = await api.get(CONFIGMAPS, limit=1, continue_=token, expect=410)
    assert names(await api.get(CONFIGMAPS, continue_=status["metadata"]["continue"])) == ["b", "c"]


async def test_watch_before_history_gets_one_error_and_nothing_after(api):
    # A restart in memory stores the default objects that were put off, and so has history of its own.
    await api.server.restart()
    await api.server.restart()
    start = api.server.registry.find_cacher("configmaps").horizon
    if api.source == "storage":
        await api.post("/debug/cachers/configmaps/pause", None)
    too_old, at_start, after_start = [await api.watch(CONFIGMAPS, resourceVersion=start + step) for step in (-1, 0, 1)]
    await make(api, "first", "second")
    error = await too_old.next()
    assert (error["type"], error["object"]["reason"], await too_old.next()) == ("ERROR", "Expired", None)
    assert await at_start.take(2) == [("ADDED", "first"), ("ADDED", "second")]
    assert await after_start.take(1) == [("ADDED", "second")]


async def test_internal_pages_read_one_revision(api, monkeypatch):
    await make(api, "a", "b", "c")
    monkeypatch.setattr(fallback, "PAGE_SIZE", 1)
    read_range = api.store.range

    async def range_then_write(*bounds, **options):
        monkeypatch.setattr(api.store, "range", read_range)
        page = await read_range(*bounds, **options)
        await change(api, "c")
        return page

    monkeypatch.setattr(api.store, "range", range_then_write)
    assert contents(await api.get(CONFIGMAPS)) == {"a": "1", "b": "1", "c": "1"}


async def test_outdated_encoding_is_read_and_then_rewritten(api):
    stored = {
        "kind": "ConfigMap",
        "apiVersion": "v1",
        "metadata": {"name": "a", "namespace": api.ns, "labels": {"x": "y"}},
    }
    written = await write_directly(api, "a", json.dumps({**stored, "retired": 1}, indent=1).encode())
    [found] = (await api.get(CONFIGMAPS, labelSelector="x=y"))["items"]
    assert (version(found), "retired" in found) == (str(written), False)
    rewritten = await api.put(A, found)
    assert int(version(rewritten)) > written
    assert version(await api.put(A, rewritten)) == version(rewritten)


async def test_undecodable_value_fails_its_own_resource_until_it_is_gone(api):
    start = await make(api, "a")
    events = await api.watch(CONFIGMAPS, resourceVersion=start)
    broken = await write_directly(api, "broken", b"\x00 not an object")
    error = await events.next()
    assert (error["type"], error["object"]["code"], await events.next()) == ("ERROR", 500, None)
    assert "broken" in (await api.get(CONFIGMAPS, expect=500))["message"]
    await api.get(A)
    await api.get("/api/v1/namespaces")
    await api.store.delete(f"configmaps/{api.ns}/broken", expected=broken)
    assert names(await api.get(CONFIGMAPS)) == ["a"]
    await eventually(lambda: api.cacher.state == {"cache": "ready", "storage": "paused"}[api.source])


async def test_bookmarks_are_opt_in_repeated_and_in_order(api):
    start = await make(api, "a")
    marked = await api.watch(CONFIGMAPS, resourceVersion=start, allowWatchBookmarks="true", labelSelector="seen")
    plain = await api.watch(CONFIGMAPS, resourceVersion=start, labelSelector="seen")
    await watchers_are(api, 2)
    for name in ("b", "c"):
        seen = await make(api, name, labels={"seen": "yes"})
        assert await marked.take(1) == [("ADDED", name)]
        api.clock.advance(60)
        bookmark = await marked.next()
        assert bookmark["type"] == "BOOKMARK"
        assert int(version(bookmark["object"])) >= int(seen)
    assert await plain.take(2) == [("ADDED", "b"), ("ADDED", "c")]


async def test_a_last_bookmark_comes_shortly_before_the_timeout(api):
    start = await make(api, "a")
    events = await api.watch(CONFIGMAPS, resourceVersion=start, allowWatchBookmarks="true", timeoutSeconds=50)
    await watchers_are(api, 1)
    await make(api, "b")
    assert await events.take(1) == [("ADDED", "b")]
    api.clock.advance(48)
    assert await events.take(1) == [("BOOKMARK", None)]
    api.clock.advance(2)
    assert await events.next() is None


async def test_watchers_at_one_position_each_get_their_own_selection_and_format(api):
    start = await make(api, "a")
    shapes = ["ConfigMap", "PartialObjectMetadata", "Table"]
    watches = []
    for shape, selector in product(shapes * 2, ["", "seen", "!seen"]):
        accept = "application/json" + ("" if shape == "ConfigMap" else f";as={shape};g=meta.k8s.io;v=v1")
        events = await api.watch(CONFIGMAPS, resourceVersion=start, labelSelector=selector, headers={"Accept": accept})
        watches.append((shape, selector, events))
    await watchers_are(api, len(watches))
    labelled = await change(api, "a", labels={"seen": "yes"})
    for shape, selector, events in watches:
        event = await events.next()
        assert event["type"] == {"": "MODIFIED", "seen": "ADDED", "!seen": "DELETED"}[selector]
        assert (event["object"]["kind"], version(event["object"])) == (shape, labelled)


async def test_watch_ends_at_its_timeout_however_far_the_clock_jumps(api):
    watches = [await api.watch(CONFIGMAPS, timeoutSeconds=30), await api.watch(CONFIGMAPS)]
    await watchers_are(api, 2)
    api.clock.advance(10**6)
    assert [await events.next() for events in watches] == [None, None]
    await watchers_are(api, 0)


async def test_watcher_is_released_when_its_client_leaves(api):
    events = await api.watch(CONFIGMAPS)
    await watchers_are(api, 1)
    await events.response.aclose()
    await watchers_are(api, 0)


async def test_reader_that_stalls_holds_up_nobody_and_misses_nothing(api):
    start = await make(api, "a")
    stalled, prompt = [await api.watch(CONFIGMAPS, resourceVersion=start) for _ in range(2)]
    written = []
    for number in range(24):
        written.append(await change(api, "a", str(number).ljust(500_000)))
        assert version((await prompt.next())["object"]) == written[-1]
    assert [version((await stalled.next())["object"]) for _ in written] == written
