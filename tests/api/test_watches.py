from apiserver.cacher.history import CROWD
from tests.support.configmaps import STREAM, change, make
from tests.support.objects import CONFIGMAPS, PODS, configmap, pod, version


async def test_watch_without_a_version_starts_from_the_newest_state(api):
    await make(api, "a", "gone")
    await api.delete(f"{CONFIGMAPS}/gone")
    newest = await change(api, "a")
    events = await api.watch(CONFIGMAPS)
    first = await events.next()
    assert (first["type"], version(first["object"])) == ("ADDED", newest)
    await make(api, "later")
    assert await events.take(1) == [("ADDED", "later")]


async def test_watch_goes_on_from_the_snapshot_not_from_its_last_item(api):
    await make(api, "z", "a")
    await change(api, "z")
    await api.get(CONFIGMAPS, resourceVersion=await change(api, "a"))
    events = await api.watch(CONFIGMAPS, resourceVersion=0)
    assert sorted(await events.take(2)) == [("ADDED", "a"), ("ADDED", "z")]
    await make(api, "end")
    assert await events.take(1) == [("ADDED", "end")]


async def test_watch_from_a_version_replays_what_followed_in_order(api):
    start = await make(api, "before", "a")
    written = [await change(api, "a"), await make(api, "b")]
    watches = [await api.watch(CONFIGMAPS, resourceVersion=start) for _ in range(2)]
    written.append(await change(api, "b"))
    for events in watches:
        assert [version((await events.next())["object"]) for _ in written] == written


async def test_watch_from_a_lists_version_misses_nothing(api):
    events = await api.watch(CONFIGMAPS, resourceVersion=version(await api.get(CONFIGMAPS)))
    await make(api, "a")
    assert await events.take(1) == [("ADDED", "a")]


async def test_deleted_event_has_the_last_body_and_the_deletions_version(api):
    made = await api.post(PODS, pod("a", {"tier": "web"}))
    events = await api.watch(PODS, resourceVersion=version(made))
    answer = await api.delete(f"{PODS}/a")
    marked, deleted = await events.next(), await events.next()
    assert (marked["type"], deleted["type"]) == ("MODIFIED", "DELETED")
    assert deleted["object"]["metadata"]["labels"] == {"tier": "web"}
    assert int(version(deleted["object"])) == int(version(answer)) > int(version(marked["object"]))


async def test_selector_transitions_leave_other_watchers_events_alone(api):
    start = await make(api, "a")
    selective = await api.watch(CONFIGMAPS, resourceVersion=start, labelSelector="tier=web")
    plain = await api.watch(CONFIGMAPS, resourceVersion=start)
    steps = (("2", "db"), ("3", "web"), ("4", "web"), ("5", None))
    versions = [await change(api, "a", n, labels={"tier": tier}) for n, tier in steps]

    async def brief(events, count):
        taken = [await events.next() for _ in range(count)]
        return [(event["type"], event["object"]["data"]["n"], version(event["object"])) for event in taken]

    assert await brief(selective, 3) == [
        ("ADDED", "3", versions[1]),
        ("MODIFIED", "4", versions[2]),
        ("DELETED", "4", versions[3]),
    ]
    assert await brief(plain, 4) == [("MODIFIED", n, at) for (n, _), at in zip(steps, versions, strict=True)]


async def test_watches_keep_to_their_scope(api):
    await api.post("/api/v1/namespaces", {"metadata": {"name": "{ns}b"}})
    since = {"resourceVersion": version(await api.get(PODS))}
    namespace = await api.watch(PODS, **since)
    name = await api.watch(PODS, fieldSelector="metadata.name=second", **since)
    node = await api.watch("/api/v1/pods", fieldSelector="spec.nodeName={ns}", **since)
    await api.post("/api/v1/namespaces/{ns}b/pods", pod("elsewhere", nodeName="{ns}"))
    await api.post(PODS, pod("first"))
    await api.post(PODS, pod("second", nodeName="{ns}"))
    assert await namespace.take(2) == [("ADDED", "first"), ("ADDED", "second")]
    assert await name.take(1) == [("ADDED", "second")]
    assert await node.take(2) == [("ADDED", "elsewhere"), ("ADDED", "second")]


async def test_one_namespace_can_be_watched_by_its_path(api):
    events = await api.watch("/api/v1/watch/namespaces/{ns}")
    await api.patch("/api/v1/namespaces/{ns}", {"metadata": {"labels": {"team": "a"}}})
    assert await events.take(2) == [("ADDED", api.ns), ("MODIFIED", api.ns)]


async def test_initial_events_end_with_a_bookmark_for_each_form_of_version(api):
    old = await make(api, "a")
    newest = await make(api, "b")
    for query in ({}, {"resourceVersion": newest}, {"resourceVersion": old}, {"resourceVersion": 0}):
        events = await api.watch(CONFIGMAPS, **STREAM, **query)
        assert sorted(await events.take(2)) == [("ADDED", "a"), ("ADDED", "b")]
        bookmark = (await events.next())["object"]["metadata"]
        assert bookmark["annotations"] == {"k8s.io/initial-events-end": "true"}
        assert int(bookmark["resourceVersion"]) >= int(newest)
    nothing = await api.watch(CONFIGMAPS, fieldSelector="metadata.name=absent", **STREAM)
    assert await nothing.take(1) == [("BOOKMARK", None)]


async def test_initial_events_and_their_bookmark_can_be_turned_off(api):
    await api.get(CONFIGMAPS, resourceVersion=await make(api, "a"))
    unmarked = await api.watch(CONFIGMAPS, **{**STREAM, "allowWatchBookmarks": "false"})
    changes = [
        await api.watch(CONFIGMAPS, **{**STREAM, "sendInitialEvents": "false"}, **query)
        for query in ({}, {"resourceVersion": 0})
    ]
    await make(api, "b")
    assert await unmarked.take(2) == [("ADDED", "a"), ("ADDED", "b")]
    assert [await events.take(1) for events in changes] == [[("ADDED", "b")]] * 2
    await api.get(CONFIGMAPS, watch="true", sendInitialEvents="true", expect=422)


async def test_writes_that_change_nothing_send_nothing(api):
    made = await api.post(CONFIGMAPS, configmap("a", n="1"))
    events = await api.watch(CONFIGMAPS, resourceVersion=version(made))
    assert version(await api.put(f"{CONFIGMAPS}/a", made)) == version(made)
    assert await change(api, "a", "1") == version(made)
    await api.post(CONFIGMAPS, configmap("b"), dryRun="All")
    await api.delete(f"{CONFIGMAPS}/a", dryRun="All")
    await make(api, "end")
    assert await events.take(1) == [("ADDED", "end")]


async def test_each_of_a_crowd_of_watchers_gets_every_change_in_order(api):
    start = await make(api, "a")
    watches = [await api.watch(CONFIGMAPS, resourceVersion=start) for _ in range(2 * CROWD)]
    written = [await change(api, "a", str(n)) for n in range(2, 22)]
    for events in watches:
        assert [version((await events.next())["object"]) for _ in written] == written
