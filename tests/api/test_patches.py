import pytest

from tests.support.configmaps import change, make
from tests.support.objects import CONFIGMAPS, PODS, configmap, pod

A = f"{CONFIGMAPS}/a"
X, Y, Z = (f"example.test/{name}" for name in "xyz")


async def test_merge_patch_adds_and_removes_and_respects_a_version(api):
    old = await make(api, "a")
    await change(api, "a")
    await api.patch(A, {"metadata": {"resourceVersion": old}}, expect=409)
    assert (await api.patch(A, {"data": {"n": None, "m": ""}}))["data"] == {"m": ""}
    await api.patch(A, {"data": {"m": 1}}, expect=422)
    await api.patch(A, {"metadata": {"name": "b"}}, expect=400)
    await api.patch(A, "[]", expect=400)


async def test_json_patch_applies_all_operations_or_none(api):
    await make(api, "a")
    operations = [
        {"op": "copy", "from": "/data", "path": "/metadata/labels"},
        {"op": "move", "from": "/data/n", "path": "/data/m"},
        {"op": "add", "path": "/metadata/finalizers", "value": [X]},
        {"op": "add", "path": "/metadata/finalizers/-", "value": Y},
        {"op": "add", "path": "/metadata/labels/a.test~1b", "value": "c"},
        {"op": "replace", "path": "/metadata/finalizers/0", "value": Z},
    ]
    await api.patch(A, [*operations, {"op": "test", "path": "/data/m", "value": 1}], "json", expect=422)
    patched = await api.patch(A, operations, "json")
    assert (patched["data"], patched["metadata"]["finalizers"]) == ({"m": "1"}, [Z, Y])
    assert patched["metadata"]["labels"] == {"n": "1", "a.test/b": "c"}


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"finalizers": [Z]}, [Z, X, Y]),
        ({"$deleteFromPrimitiveList/finalizers": [X]}, [Y]),
        ({"$setElementOrder/finalizers": [Y, Z, X], "finalizers": [Z]}, [Y, Z, X]),
    ],
)
async def test_strategic_patch_merges_a_set(api, metadata, expected):
    await api.post(CONFIGMAPS, {"metadata": {"name": "a", "finalizers": [X, Y]}})
    assert (await api.patch(A, {"metadata": metadata}, "strategic"))["metadata"]["finalizers"] == expected


async def test_strategic_patch_merges_items_by_key_and_obeys_directives(api):
    await api.post(PODS, pod("a"))
    path = f"{PODS}/a/status"
    await api.patch(path, {"status": {"conditions": [{"type": name, "status": "False"} for name in "ABC"]}})
    for conditions, expected in [
        ([{"type": "B", "status": "True"}], "A=False B=True C=False"),
        ([{"type": "B", "$patch": "delete"}, {"type": "D", "status": "True"}], "D=True A=False C=False"),
        ([{"$patch": "replace"}, {"type": "B", "status": "True"}], "B=True"),
    ]:
        patched = await api.patch(path, {"status": {"conditions": conditions}}, "strategic", dryRun="All")
        assert " ".join(f"{each['type']}={each['status']}" for each in patched["status"]["conditions"]) == expected


async def test_retain_keys_drops_the_others(api):
    await api.post(CONFIGMAPS, configmap("a", one="1", two="2"))
    patched = await api.patch(A, {"data": {"$retainKeys": ["one", "new"], "new": "3"}}, "strategic")
    assert patched["data"] == {"one": "1", "new": "3"}


@pytest.mark.parametrize("kind", ["merge", "strategic"])
async def test_a_patch_that_takes_a_default_away_gets_it_back(api, kind):
    spec = (await api.post(PODS, pod("a")))["spec"]
    assert (await api.patch(f"{PODS}/a", {"metadata": {"labels": {"a": "b"}}}, kind))["spec"] == spec
    assert (await api.patch(f"{PODS}/a", {"spec": {"dnsPolicy": None}}, kind))["spec"] == spec
    await api.patch(f"{PODS}/a", {"spec": None}, kind, expect=422)
