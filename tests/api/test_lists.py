import pytest

from tests.support.api import TABLE
from tests.support.configmaps import change, contents, make
from tests.support.objects import CONFIGMAPS, PODS, configmap, names, pod, version

METADATA = "application/json;as={};v=v1;g=meta.k8s.io"


async def test_empty_list_has_items_and_a_version(api):
    made = await make(api, "a")
    for query in ({"labelSelector": "absent"}, {"fieldSelector": "metadata.name=absent"}):
        listing = await api.get(CONFIGMAPS, **query)
        assert listing["items"] == []
        assert int(version(listing)) >= int(made)


async def test_get_honours_each_form_of_version(api):
    made = await make(api, "a")
    changed = await change(api, "a")
    assert version(await api.get(f"{CONFIGMAPS}/a", resourceVersion=changed)) == changed
    for query in ({}, {"resourceVersion": 0}, {"resourceVersion": made}):
        assert version(await api.get(f"{CONFIGMAPS}/a", **query)) == changed
        assert (await api.get(f"{CONFIGMAPS}/b", expect=404, **query))["details"]["name"] == "b"


async def test_items_come_in_key_order_without_their_kind(api):
    await make(api, "b", "a.b", "a-b", "a", "0")
    listing = await api.get(CONFIGMAPS)
    assert names(listing) == ["0", "a", "a-b", "a.b", "b"]
    assert listing["kind"] == "ConfigMapList"
    assert "kind" not in listing["items"][0]


async def test_namespace_is_not_a_prefix_of_another(api):
    await api.post("/api/v1/namespaces", {"metadata": {"name": "{ns}bar"}})
    await api.post("/api/v1/namespaces/{ns}bar/configmaps", configmap("there"))
    await make(api, "here")
    assert names(await api.get(CONFIGMAPS)) == ["here"]
    assert names(await api.get("/api/v1/configmaps", fieldSelector="metadata.namespace={ns}bar")) == ["there"]


async def test_exact_shows_every_past_revision(api):
    history = {await make(api, "a"): {"a": "1"}, await make(api, "b"): {"a": "1", "b": "1"}}
    history[await change(api, "a")] = {"a": "2", "b": "1"}
    await api.delete(f"{CONFIGMAPS}/b")
    history[await make(api, "c")] = {"a": "2", "c": "1"}
    for revision, expected in history.items():
        for how in ({"resourceVersionMatch": "Exact"}, {"limit": 10}):
            listing = await api.get(CONFIGMAPS, resourceVersion=revision, **how)
            assert (contents(listing), version(listing)) == (expected, revision)


async def test_other_versions_show_the_newest(api):
    old = await make(api, "a")
    newest = await make(api, "b")
    await api.get(CONFIGMAPS, resourceVersion=newest)
    not_older = {"resourceVersion": old, "resourceVersionMatch": "NotOlderThan"}
    for query in ({"resourceVersion": old}, not_older, {**not_older, "limit": 9}, {"limit": 9}):
        assert names(await api.get(CONFIGMAPS, **query)) == ["a", "b"]
    assert names(await api.get(CONFIGMAPS, resourceVersion=0, limit=1)) == ["a", "b"]


async def test_pages_come_from_one_snapshot(api):
    await make(api, "a", "c", "e", "g")
    first = await api.get(CONFIGMAPS, limit=1)
    await make(api, "b", "z")
    await change(api, "c")
    await api.delete(f"{CONFIGMAPS}/e")
    second = await api.get(CONFIGMAPS, limit=2, continue_=first["metadata"]["continue"])
    third = await api.get(CONFIGMAPS, limit=2, continue_=second["metadata"]["continue"])
    pages = (first, second, third)
    assert [contents(page) for page in pages] == [{"a": "1"}, {"c": "1", "e": "1"}, {"g": "1"}]
    assert [page["metadata"].get("remainingItemCount") for page in pages] == [3, 1, None]
    assert version(first) == version(second) == version(third)


async def test_limit_counts_matches_and_gives_no_remaining_count(api):
    await make(api, "a", "x", "y", labels={"keep": "yes"})
    await make(api, "b", "c", "d", "z")
    first = await api.get(CONFIGMAPS, limit=2, labelSelector="keep")
    second = await api.get(CONFIGMAPS, limit=2, labelSelector="keep", continue_=first["metadata"]["continue"])
    assert (names(first), names(second)) == (["a", "x"], ["y"])
    assert "remainingItemCount" not in first["metadata"]
    assert "continue" not in second["metadata"]


async def test_invalid_options_are_refused(api):
    made = await make(api, "a", "b")
    token = (await api.get(CONFIGMAPS, limit=1))["metadata"]["continue"]
    for status, query in [
        (422, {"resourceVersionMatch": "Exact"}),
        (422, {"resourceVersionMatch": "Exact", "resourceVersion": 0}),
        (422, {"resourceVersionMatch": "Newest", "resourceVersion": made}),
        (422, {"resourceVersionMatch": "NotOlderThan", "resourceVersion": 0, "continue_": token}),
        (422, {"sendInitialEvents": "true"}),
        (400, {"resourceVersion": made, "continue_": token}),
        (400, {"resourceVersion": "soon"}),
        (400, {"continue_": "not a token"}),
        (400, {"continue_": "e30"}),
        (400, {"limit": "many"}),
        (400, {"labelSelector": "a in b"}),
        (400, {"labelSelector": "a=b,"}),
        (400, {"fieldSelector": "data.n=1"}),
        (400, {"fieldSelector": "metadata.name"}),
    ]:
        await api.get(CONFIGMAPS, expect=status, **query)


async def test_label_selectors(api):
    for name, labels in {"bare": None, "db": {"tier": "db", "rank": "10"}, "web": {"tier": "web", "rank": "2"}}.items():
        await make(api, name, labels=labels)
    for selector, expected in {
        "tier=web": "web",
        "tier!=web": "bare db",
        " tier in ( db , web ) , rank>2": "db",
        "tier notin (db)": "bare web",
        "!tier": "bare",
        "rank<10,tier": "web",
        "tier=web,tier=db": "",
    }.items():
        assert names(await api.get(CONFIGMAPS, labelSelector=selector)) == expected.split(), selector


async def test_field_selectors(api):
    await api.post(PODS, pod("bound", nodeName="n1"))
    await api.post(PODS, pod("free"))
    for selector, expected in {
        "spec.nodeName=n1": "bound",
        "spec.nodeName=": "free",
        "metadata.name!=bound,status.phase==Pending,": "free",
        "metadata.name=free": "free",
        r"spec.nodeName=a\,b": "",
    }.items():
        assert names(await api.get(PODS, fieldSelector=selector)) == expected.split(), selector


@pytest.mark.parametrize(("include", "kind"), [("Metadata", "PartialObjectMetadata"), ("Object", "ConfigMap")])
async def test_table_rows_carry_what_was_asked_for(api, include, kind):
    await make(api, "a")
    table = await api.get(CONFIGMAPS, headers=TABLE, includeObject=include)
    assert [column["name"] for column in table["columnDefinitions"]] == ["Name", "Data", "Age"]
    assert (table["rows"][0]["cells"][:2], table["rows"][0]["object"]["kind"]) == (["a", 1], kind)


async def test_metadata_only_and_yaml_answers(api):
    await make(api, "a")
    listing = await api.get(CONFIGMAPS, headers={"Accept": METADATA.format("PartialObjectMetadataList")})
    assert sorted(listing["items"][0]) == ["apiVersion", "kind", "metadata"]
    await api.get(CONFIGMAPS, headers={"Accept": METADATA.format("PartialObjectMetadata")}, expect=406)
    assert 'data:\n  "n": "1"\n' in await api.get(f"{CONFIGMAPS}/a", headers={"Accept": "application/yaml"})
