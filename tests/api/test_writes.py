import asyncio

from tests.support.api import causes
from tests.support.configmaps import change, make
from tests.support.objects import CONFIGMAPS, PODS, configmap, names, pod, version

A = f"{CONFIGMAPS}/a"
HOLD = "example.test/hold"
OTHER_UID = "00000000-0000-0000-0000-000000000001"


def with_metadata(obj, **metadata):
    return {**obj, "metadata": {**obj["metadata"], **metadata}}


async def test_create_sets_what_the_server_owns_and_takes_a_name_once(api):
    made = await api.post(CONFIGMAPS, with_metadata(configmap("a"), uid=OTHER_UID), expect=201)
    assert made["metadata"]["uid"] != OTHER_UID
    assert await api.get(A) == made
    assert (await api.post(CONFIGMAPS, configmap("a"), expect=409))["reason"] == "AlreadyExists"


async def test_generated_names_keep_their_prefix(api):
    made = [await api.post(CONFIGMAPS, {"metadata": {"generateName": "x" * 70}}) for _ in range(2)]
    assert len({each["metadata"]["name"] for each in made}) == 2
    assert all(len(name := each["metadata"]["name"]) == 63 and name.startswith("x" * 58) for each in made)


async def test_metadata_is_validated(api):
    for metadata, expected in [
        ({"name": ""}, {"metadata.name": "Required"}),
        ({"name": "Upper"}, {"metadata.name": "Invalid"}),
        ({"labels": {"a b": "c"}}, {"metadata.labels": "Invalid"}),
        ({"annotations": {"k": "v" * 2**18}}, {"metadata.annotations": "TooLong"}),
        ({"finalizers": ["plain"]}, {"metadata.finalizers[0]": "Invalid"}),
    ]:
        assert causes(await api.post(CONFIGMAPS, with_metadata(configmap("a"), **metadata), expect=422)) == expected
    await api.post(CONFIGMAPS, with_metadata(configmap("a"), namespace="default"), expect=400)
    assert (await api.post("/api/v1/namespaces/{ns}x/configmaps", configmap("a"), expect=404))["details"][
        "kind"
    ] == "namespaces"


async def test_update_needs_the_object_its_version_and_its_uid(api):
    await api.put(A, configmap("a"), expect=404)
    made = await api.post(CONFIGMAPS, configmap("a", n="1"))
    await api.put(A, configmap("a", n="2"))
    await api.put(A, made, expect=409)
    await api.put(A, with_metadata(configmap("a"), uid=OTHER_UID), expect=409)
    await api.put(A, configmap("b"), expect=400)
    assert (await api.get(A))["data"] == {"n": "2"}


async def test_concurrent_patches_all_take_effect(api):
    await make(api, "a")
    await asyncio.gather(*(api.patch(A, {"data": {f"k{number}": "v"}}) for number in range(8)))
    assert len((await api.get(A))["data"]) == 9


async def test_delete_checks_its_preconditions(api):
    old = await make(api, "a")
    newest = await change(api, "a")
    for preconditions in ({"uid": OTHER_UID}, {"resourceVersion": old}):
        await api.delete(A, {"preconditions": preconditions}, expect=409)
    assert (await api.delete(A, {"preconditions": {"resourceVersion": newest}}))["status"] == "Success"
    await api.delete(A, expect=404)


async def test_marking_for_deletion_does_not_fail_its_own_precondition(api):
    made = await api.post(PODS, pod("a"))
    await api.delete(f"{PODS}/a", {"preconditions": {"resourceVersion": version(made)}})
    await api.get(f"{PODS}/a", expect=404)


async def test_finalizer_holds_a_deleted_object_until_it_is_removed(api):
    await api.post(CONFIGMAPS, with_metadata(configmap("a"), finalizers=[HOLD]))
    held = await api.delete(A)
    assert held["metadata"]["deletionGracePeriodSeconds"] == 0
    events = await api.watch(CONFIGMAPS, resourceVersion=version(held))
    await api.patch(A, {"metadata": {"finalizers": [HOLD, "example.test/more"]}}, expect=422)
    await api.patch(A, {"metadata": {"finalizers": None}})
    event = await events.next()
    assert (event["type"], event["object"]["metadata"]["finalizers"]) == ("DELETED", [HOLD])


async def test_propagation_policy_sets_and_swaps_a_finalizer(api):
    await make(api, "a")
    for policy, finalizer in (("Foreground", "foregroundDeletion"), ("Orphan", "orphan")):
        assert (await api.delete(A, propagationPolicy=policy))["metadata"]["finalizers"] == [finalizer]
    await api.delete(A, propagationPolicy="Background")
    await api.get(A, expect=404)


async def test_grace_period_can_only_be_shortened(api):
    await api.post(PODS, pod("a", nodeName="n1"))
    for asked, granted in ((300, 300), (600, 300), (100, 100), (-1, 1)):
        answer = await api.delete(f"{PODS}/a", gracePeriodSeconds=asked)
        assert answer["metadata"]["deletionGracePeriodSeconds"] == granted
    await api.delete(f"{PODS}/a", gracePeriodSeconds=0)
    await api.get(f"{PODS}/a", expect=404)


async def test_delete_collection_removes_what_it_selects(api):
    await make(api, "a", "b")
    await make(api, "c", labels={"keep": "yes"})
    await api.delete(CONFIGMAPS, dryRun="All")
    assert names(await api.delete(CONFIGMAPS, labelSelector="!keep")) == ["a", "b"]
    assert names(await api.get(CONFIGMAPS)) == ["c"]
