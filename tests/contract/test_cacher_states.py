"""What changes of state, a stale cache and lost history do to reads, writes and open watches."""

import pytest

from apiserver.cacher import contents as cached
from apiserver.cacher import history, reads
from apiserver.cacher.states import State, plan
from apiserver.storage.protocol import UnavailableError
from tests.support.configmaps import STREAM, change, contents, make
from tests.support.objects import CONFIGMAPS, configmap, names, version
from tests.support.waiting import eventually

A = f"{CONFIGMAPS}/a"


async def move(api, action):
    return await api.post(f"/debug/cachers/configmaps/{action}", None)


async def lag(api):
    await api.post("/debug/faults", {"type": "lag", "resource": "configmaps"})


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (State.READY, ["cache", "cache", "cache"]),
        (State.INITIALIZING, ["storage", "storage", 429]),
        (State.PAUSED, ["storage", "storage", 429]),
        (State.STOPPED, [503, 503, 503]),
    ],
)
def test_who_answers_in_each_state(state, expected):
    choices = [(True, False), (False, True), (False, False)]
    assert [plan(state, fall_back=fall_back, cheap=cheap) for fall_back, cheap in choices] == expected


async def test_status_shows_state_revision_objects_and_watchers(ready):
    made = int(await make(ready, "a", "b"))
    events = await ready.watch(CONFIGMAPS)
    await events.take(2)
    shown = {each.pop("resource"): each for each in (await ready.get("/debug/cachers"))["items"]}
    count = len((await ready.get("/api/v1/configmaps"))["items"])
    assert shown["configmaps"] == {"state": "ready", "revision": made, "objects": count, "watchers": 1}
    await move(ready, "pause")
    await make(ready, "c")
    assert await move(ready, "pause") == {"resource": "configmaps", **shown["configmaps"], "state": "paused"}
    assert (await move(ready, "resume")).items() >= {"state": "ready", "objects": count + 1}.items()
    await ready.post("/debug/cachers/absent/pause", None, expect=404)


async def test_open_watch_goes_on_through_pause_and_resume(ready):
    start = await make(ready, "a")
    events = await ready.watch(CONFIGMAPS, resourceVersion=start)
    written = []
    for number, action in enumerate(["pause", "resume", "pause", "resume"]):
        written.append(await change(ready, "a", f"before {number}"))
        await move(ready, action)
        written.append(await change(ready, "a", f"after {number}"))
    resumed = await ready.watch(CONFIGMAPS, resourceVersion=start)
    for stream in (events, resumed):
        assert [version((await stream.next())["object"]) for _ in written] == written


async def test_relisted_objects_have_their_labels_fields_and_indexes(ready, monkeypatch):
    monkeypatch.setattr(cached, "INDEXED_FROM", 1)
    await move(ready, "pause")
    await make(ready, "a", labels={"tier": "web"})
    before = await make(ready, "b", "c", "d", "e", "f")
    await move(ready, "resume")
    assert names(await ready.get(CONFIGMAPS, labelSelector="tier=web")) == ["a"]
    await change(ready, "e", labels={"tier": "web"})
    await change(ready, "a", labels={"tier": None})
    assert names(await ready.get(CONFIGMAPS, labelSelector="tier in (web,db)")) == ["e"]
    assert names(await ready.get(CONFIGMAPS, labelSelector="tier=web", resourceVersion=before, limit=5)) == ["a"]
    assert ready.last.headers["X-Served-By"] == "cache"


async def test_exact_read_older_than_the_cache_goes_to_storage(ready):
    old = await make(ready, "a")
    await change(ready, "a")
    await move(ready, "pause")
    await move(ready, "resume")
    assert contents(await ready.get(CONFIGMAPS, resourceVersion=old, resourceVersionMatch="Exact")) == {"a": "1"}
    assert ready.last.headers["X-Served-By"] == "storage"


async def test_lagging_cache_is_stale_only_for_those_who_accept_that(ready):
    start = await make(ready, "a")
    await lag(ready)
    await change(ready, "a")
    assert contents(await ready.get(CONFIGMAPS, resourceVersion=0)) == {"a": "1"}
    assert contents(await ready.get(CONFIGMAPS)) == {"a": "2"}
    fresh = await ready.watch(CONFIGMAPS, **STREAM)
    assert (await fresh.next())["object"]["data"] == {"n": "2"}
    behind = await ready.watch(CONFIGMAPS, resourceVersion=start, allowWatchBookmarks="true")
    await eventually(lambda: len(ready.cacher.watchers) == 2)
    ready.clock.advance(60)
    await ready.delete("/debug/faults")
    assert await behind.take(1) == [("MODIFIED", "a")], "a bookmark of the feed's revision would have skipped it"


async def test_writes_seeded_from_a_stale_cache_are_confirmed_against_storage(ready):
    stale = await make(ready, "gone", "a")
    await lag(ready)
    newest = await change(ready, "a")
    assert await change(ready, "a", "1") != stale, "it only looked like no change"
    await ready.delete(A, {"preconditions": {"resourceVersion": stale}}, expect=409)
    await ready.patch(A, {"metadata": {"resourceVersion": newest}}, expect=409)
    current = await ready.get(A)
    await ready.put(A, {**current, "immutable": True})
    await ready.patch(A, {"data": {"n": "3"}}, expect=422)
    await ready.delete(f"{CONFIGMAPS}/gone")
    await ready.delete(f"{CONFIGMAPS}/gone", expect=404)
    await ready.put(f"{CONFIGMAPS}/gone", configmap("gone", n="1"), expect=404)


async def test_gap_in_the_feed_ends_watches_and_relists(ready):
    start = await make(ready, "a")
    events = await ready.watch(CONFIGMAPS, resourceVersion=start)
    await eventually(lambda: ready.cacher.watchers)
    await lag(ready)
    await make(ready, "missed")
    ready.cacher.history_lost()
    error = await events.next()
    assert (error["type"], error["object"]["code"], await events.next()) == ("ERROR", 410, None)
    await ready.cacher.settled()
    assert names(await ready.get(CONFIGMAPS, resourceVersion=0)) == ["a", "missed"]
    assert (await (await ready.watch(CONFIGMAPS, resourceVersion=start)).next())["type"] == "ERROR"


async def test_history_is_bounded_but_a_quiet_watcher_does_not_expire(ready, monkeypatch):
    monkeypatch.setattr(history, "KEPT_BYTES", 3000)
    start = await make(ready, "a")
    quiet = await ready.watch(CONFIGMAPS, resourceVersion=start, fieldSelector="metadata.name=b")
    await eventually(lambda: ready.cacher.watchers)
    for number in range(10):
        await change(ready, "a", str(number))
    await make(ready, "b")
    assert await quiet.take(1) == [("ADDED", "b")]
    assert (await (await ready.watch(CONFIGMAPS, resourceVersion=start)).next())["object"]["code"] == 410


async def test_cacher_that_cannot_list_falls_back_and_keeps_trying(ready, monkeypatch):
    async def failing(*bounds, **options):
        raise UnavailableError("for the test")

    await make(ready, "a")
    await move(ready, "pause")
    with monkeypatch.context() as patched:
        patched.setattr(ready.store, "range", failing)
        status = await move(ready, "resume")
        assert (status["state"], "for the test" in status["error"]) == ("initializing", True)
        await ready.get(A)
        assert ready.last.headers["X-Served-By"] == "storage"
    await eventually(lambda: ready.cacher.state == "ready")


async def test_fallbacks_past_their_cap_and_a_stopped_cacher_are_refused(ready, monkeypatch):
    monkeypatch.setattr(reads, "MOST_FALLBACK_LISTS", 0)
    await move(ready, "pause")
    await ready.get(CONFIGMAPS, expect=429)
    assert ready.last.headers["Retry-After"] == "1"
    events = await ready.watch(CONFIGMAPS, resourceVersion=await make(ready, "a"))
    await eventually(lambda: ready.cacher.watchers)
    ready.cacher.stop()
    assert await events.next() is None
    await ready.get(A, expect=503)


async def test_unready_reject_answers_as_kube_apiserver_does(start):
    async with start(unready="reject") as api:
        events = await api.watch(CONFIGMAPS, resourceVersion=(made := await make(api, "a", "b")))
        await move(api, "pause")
        assert await events.next() is None
        for query in ({}, {"watch": "true"}, {"limit": 1, "labelSelector": "x"}):
            assert (await api.get(CONFIGMAPS, expect=429, **query))["message"] == "storage is (re)initializing"
        api.clock.advance(600)
        await api.get(CONFIGMAPS, expect=429)
        assert api.last.headers["Retry-After"] == "30"
        await api.get(A)
        assert names(await api.get(CONFIGMAPS, resourceVersion=0, limit=1)) == ["a"]
        assert names(await api.get(CONFIGMAPS, fieldSelector="metadata.name=b")) == ["b"]
        assert names(await api.get(CONFIGMAPS, resourceVersion=made, resourceVersionMatch="Exact")) == ["a", "b"]
