"""Media types and shapes of answers."""

import json

import pytest
import yaml

from apiserver.catalog.builtin import schema_of_kind
from apiserver.catalog.normalise import normalise
from apiserver.codec import protobuf
from tests.support.objects import CONFIGMAPS, PODS, configmap, names, pod, version

JSON, YAML, PROTOBUF = "application/json", "application/yaml", "application/vnd.kubernetes.protobuf"
TABLE, METADATA, METADATA_LIST = (
    f";as={kind};v=v1;g=meta.k8s.io" for kind in ("Table", "PartialObjectMetadata", "PartialObjectMetadataList")
)
INITIAL_EVENTS = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan", "allowWatchBookmarks": "true"}


def decoded(raw):
    api_version, kind = protobuf.type_of(raw)
    schema = schema_of_kind("v1" if api_version.startswith("meta.") else api_version, kind)
    return normalise(schema, protobuf.decode(raw, schema))


async def fetch(api, path, accept, **options):
    await api.get(path, headers={"Accept": accept}, **options)
    return {PROTOBUF: decoded, YAML: yaml.safe_load, JSON: json.loads}[api.last.headers["Content-Type"]](
        api.last.content
    )


async def frames(events):
    pending, schema = b"", schema_of_kind("v1", "WatchEvent")
    assert events.response.headers["Content-Type"] == PROTOBUF + ";stream=watch"
    async for chunk in events.response.aiter_bytes():
        pending += chunk
        while len(pending) >= (end := 4 + int.from_bytes(pending[:4])):
            frame, pending = pending[4:end], pending[end:]
            event = protobuf.decode(protobuf.envelope("v1", "WatchEvent", frame[: 2 + frame[1]]), schema)
            yield event["type"], decoded(frame[frame.index(protobuf.MAGIC) :])


@pytest.mark.parametrize(
    ("accept", "media", "kind"),
    [
        ("*/*", JSON, "ConfigMap"),
        (f"{PROTOBUF},{JSON}", PROTOBUF, "ConfigMap"),
        (f"{PROTOBUF};q=0.5,{YAML}", YAML, "ConfigMap"),
        (f"*/*,{YAML}", YAML, "ConfigMap"),
        (f"{PROTOBUF}{TABLE},{JSON}{TABLE}", JSON, "Table"),
        (f"{PROTOBUF}{METADATA},{JSON}", PROTOBUF, "PartialObjectMetadata"),
        (f"{JSON};as=Other;v=v1;g=meta.k8s.io,text/html,{JSON}", JSON, "ConfigMap"),
    ],
)
async def test_the_first_type_on_offer_is_chosen(api, accept, media, kind):
    await api.post(CONFIGMAPS, configmap("a"))
    answer = await fetch(api, CONFIGMAPS + "/a", accept)
    assert (api.last.headers["Content-Type"], answer["kind"]) == (media, kind)


@pytest.mark.parametrize(
    ("path", "accept", "query"),
    [
        ("/a", "text/html", {}),
        ("/a", "application/*", {}),
        ("/a", PROTOBUF + TABLE, {}),
        ("/a", JSON + ";stream=other", {}),
        ("/a", JSON + METADATA_LIST, {}),
        ("", JSON + METADATA, {}),
        ("", YAML, {"watch": "true"}),
    ],
)
async def test_what_is_not_on_offer_is_not_acceptable(api, path, accept, query):
    await api.post(CONFIGMAPS, configmap("a"))
    assert (await fetch(api, CONFIGMAPS + path, accept, expect=406, **query))["reason"] == "NotAcceptable"


async def test_protobuf_writes_and_refusals(api):
    headers = {"Content-Type": PROTOBUF, "Accept": PROTOBUF}
    body = protobuf.encode(pod("a"), schema_of_kind("v1", "Pod"))
    await api.post(PODS, body, headers=headers)
    created = decoded(api.last.content)
    assert created == await api.get(PODS + "/a")
    await api.put(PODS + "/a", protobuf.encode(created, schema_of_kind("v1", "Pod")), headers=headers)
    assert version(decoded(api.last.content)) == version(created)
    await api.post(PODS, body, headers=headers, expect=409)
    assert decoded(api.last.content)["reason"] == "AlreadyExists"
    await api.post(PODS, body[:-9], headers=headers, expect=400)
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": "other"}}
    await api.delete(
        PODS + "/a", protobuf.encode(options, schema_of_kind("v1", "DeleteOptions")), headers=headers, expect=409
    )


async def test_a_dry_run_is_not_confused_with_the_stored_object(api):
    await api.post(CONFIGMAPS, configmap("a", key="stored"))
    await fetch(api, CONFIGMAPS, PROTOBUF)
    await api.patch(CONFIGMAPS + "/a", {"data": {"key": "tried"}}, headers={"Accept": PROTOBUF}, dryRun="All")
    assert decoded(api.last.content)["data"] == {"key": "tried"}
    assert (await fetch(api, CONFIGMAPS, PROTOBUF))["items"][0]["data"] == {"key": "stored"}


@pytest.mark.parametrize(("count", "size"), [(0, 0), (2, 10), (12, 50_000)])
async def test_a_list_is_the_same_in_every_format(api, count, size):
    for index in range(count):
        await api.post(CONFIGMAPS, configmap(f"c{index}", text="x" * size + "\n\n"))
    items = (await api.get(CONFIGMAPS))["items"]
    assert len(items) == count
    for accept in (YAML, PROTOBUF, PROTOBUF, JSON + ";pretty=1"):
        assert ((await fetch(api, CONFIGMAPS, accept))["items"] or []) == items
        assert api.last.headers.get("Content-Encoding") == ("gzip" if size > 10 else None)
    for media in (JSON, YAML, PROTOBUF):
        listed = (await fetch(api, CONFIGMAPS, media + METADATA_LIST))["items"] or []
        assert [item["metadata"] for item in listed] == [item["metadata"] for item in items]
    for media in (JSON, YAML):
        rows = (await fetch(api, CONFIGMAPS, media + TABLE))["rows"]
        assert [row["cells"][0] for row in rows] == names({"items": items})


async def test_a_large_object_is_compressed_only_for_those_who_accept_it(api):
    await api.post(CONFIGMAPS, configmap("a", text="x" * 200_000))
    for coding, expected in (("br, gzip", "gzip"), ("identity", None)):
        answer = await api.get(CONFIGMAPS + "/a", headers={"Accept-Encoding": coding})
        assert (api.last.headers.get("Content-Encoding"), len(answer["data"]["text"])) == (expected, 200_000)


@pytest.mark.parametrize(("shape", "kind"), [("", "ConfigMap"), (METADATA, "PartialObjectMetadata")])
async def test_protobuf_watchers_get_frames(api, shape, kind):
    created = await api.post(CONFIGMAPS, configmap("a"))
    headers = {"Accept": PROTOBUF + shape}
    watchers = [frames(await api.watch(CONFIGMAPS, headers=headers, **INITIAL_EVENTS)) for _ in range(2)]
    for events in watchers:
        (added, first), (bookmark, end) = await anext(events), await anext(events)
        assert (added, first["kind"], first["metadata"]) == ("ADDED", kind, created["metadata"])
        assert (bookmark, end["metadata"]["annotations"]) == ("BOOKMARK", {"k8s.io/initial-events-end": "true"})
    changed = await api.patch(CONFIGMAPS + "/a", {"metadata": {"labels": {"b": "c"}}})
    await api.delete(CONFIGMAPS + "/a")
    for events in watchers:
        (modified, second), (deleted, last) = await anext(events), await anext(events)
        assert (modified, second["metadata"], deleted) == ("MODIFIED", changed["metadata"], "DELETED")
        assert int(version(last)) > int(version(changed))
        await events.aclose()


async def test_a_table_watch_sends_columns_once_and_bookmarks_as_rows(api):
    await api.post(CONFIGMAPS, configmap("a"))
    events = await api.watch(CONFIGMAPS, headers={"Accept": JSON + TABLE}, **INITIAL_EVENTS)
    first, bookmark = (await events.next())["object"], (await events.next())["object"]
    assert (len(first["columnDefinitions"]), bookmark["columnDefinitions"]) == (3, None)
    assert bookmark["rows"][0]["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}
