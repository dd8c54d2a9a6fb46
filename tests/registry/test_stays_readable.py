"""Whatever is stored can be read in every format, and deleted."""

import json
import random

import pytest

from apiserver.catalog.builtin import schema_of_kind
from apiserver.codec import protobuf, yaml
from apiserver.storage.protocol import LARGEST_VALUE
from tests.support.api import PATCH_TYPES, TABLE
from tests.support.objects import CONFIGMAPS, configmap
from tests.support.serving import served
from tests.support.waiting import eventually
from tests.support.widgets import ANYTHING, GROUP, WIDGETS, define, redefine, served_version, struct, widget

REVISIONS = "/apis/apps/v1/namespaces/{ns}/controllerrevisions"
METADATA = {"Accept": "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io"}
PROTOBUF = {"Accept": "application/vnd.kubernetes.protobuf"}
HOLD = "example.test/hold"
TEXTS = [
    *(
        "",
        " ",
        "0o",
        "0x",
        "0b2",
        "1_",
        "1e",
        ".inf",
        "~",
        "null",
        "yes",
        "1:30",
        "2001-01-01",
        "<<",
        "=",
        "- a",
        "a: b",
    ),
    *("\0", "\x7f", "\x85", "\u2028", "\ufeff", "\uffff", "😀", "a\n", "\n a\r\n\n", "'\"\\", "{[", "#", "x" * 2000),
    *("metadata", "apiVersion", "kind", ".", "f:a", 'k:{"a":1}'),
]
NUMBERS = [0, -1, 1.0, 0.1, 1e21, 1e-7, 1e308, 5e-324, 2**63 - 1, 2**63, -(2**63) - 1, 10**30]


def nested(depth, inner=1):
    for _ in range(depth):
        inner = {"a": inner}
    return inner


def any_value(chance, depth=0):
    kind = chance.choice(["text", "number", "constant", *(["list", "map", "map"] if depth < 3 else [])])
    if kind == "text":
        return chance.choice(TEXTS)
    if kind == "number":
        return chance.choice(NUMBERS)
    if kind == "constant":
        return chance.choice([None, True, False])
    items = [any_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return items if kind == "list" else {chance.choice(TEXTS): item for item in items}


def any_object(chance):
    """A collection's path, and an object for it. One in five is about as deep as a body may be."""
    value = any_value(chance)
    if chance.random() < 0.2:
        value = nested(chance.randrange(188, 199), value)
    revision = {"apiVersion": "apps/v1", "kind": "ControllerRevision", "revision": 1, "data": {"value": value}}
    texts = configmap("one", **{f"key{index}": chance.choice(TEXTS) for index in range(4)})
    path, obj = chance.choice([(WIDGETS, widget(value=value))] * 2 + [(REVISIONS, revision), (CONFIGMAPS, texts)])
    metadata = {"name": "one", "annotations": {"note": chance.choice(TEXTS)}, "finalizers": [HOLD]}
    return path, {**obj, "metadata": metadata}


def with_floats(value):
    """As in Go, YAML has a float where JSON has a whole number beyond 64 bits."""
    return json.loads(json.dumps(value), parse_int=float)


async def send(api, path, obj, how):
    if how == "create":
        method, url, media = "POST", path, "application/json"
    else:
        method, url, media = "PATCH", f"{path}/one?fieldManager=test", PATCH_TYPES[how]
    body = api.fill(json.dumps(obj))
    answer = await api.http.request(method, api.fill(url), content=body, headers={"Content-Type": media})
    assert answer.status_code < 500, answer.text
    return answer.is_success


async def reads_back(api, path):
    obj = await api.get(f"{path}/one")
    assert (await api.get(path))["items"][0]["metadata"] == obj["metadata"]
    assert len((await api.get(path, headers=TABLE))["rows"]) == 1
    assert (await api.get(f"{path}/one", headers=METADATA))["metadata"] == obj["metadata"]
    await api.get(path, headers={"Accept": "application/yaml"})
    return obj


async def can_be_deleted(api, path):
    await api.delete(f"{path}/one")
    await api.patch(f"{path}/one", {"metadata": {"finalizers": None}})
    assert (await api.get(path))["items"] == []


@pytest.mark.parametrize("seed", range(3))
async def test_whatever_a_write_accepts_reads_back_in_every_format_and_can_be_deleted(seed):
    chance = random.Random(seed)
    accepted = 0
    async with served(controllers=("none",)) as api:
        await define(api)
        for _ in range(30):
            path, obj = any_object(chance)
            if not await send(api, path, obj, chance.choice(["create", "apply"])):
                continue
            accepted += 1
            if path == WIDGETS:
                await send(api, path, {"spec": {"value": any_value(chance)}}, "merge")
            stored = await reads_back(api, path)
            await api.get(f"{path}/one", headers={"Accept": "application/yaml"})
            assert with_floats(yaml.decode(api.last.content)) == with_floats(stored)
            if path != WIDGETS:
                answer = await api.http.get(api.fill(f"{path}/one"), headers=PROTOBUF)
                schema = schema_of_kind(stored["apiVersion"], stored["kind"])
                assert protobuf.decode(answer.content, schema)["data"].keys() == stored["data"].keys()
            await api.put(f"{path}/one", stored)
            await can_be_deleted(api, path)
    assert accepted > 20


async def test_an_object_that_its_managers_would_make_too_deep_is_refused(api):
    await define(api)
    refusal = await api.post(WIDGETS, widget(value=nested(196)), expect=400)
    assert "200 levels" in refusal["message"]
    await api.post(WIDGETS, widget(value=nested(190)))


@pytest.mark.parametrize("depth", [196, 400])
async def test_a_deep_object_that_an_earlier_release_stored_opens(tmp_path, depth):
    settings = {"data_dir": tmp_path, "controllers": ("none",)}
    async with served(**settings) as api:
        await define(api)
        obj = json.loads(api.fill(json.dumps(widget(value=nested(depth)))))
        fields = {"f:spec": json.loads(json.dumps(obj["spec"]).replace('"a"', '"f:a"').replace("1", "{}"))}
        owner = {"manager": "old", "operation": "Update", "apiVersion": obj["apiVersion"], "fieldsType": "FieldsV1"}
        obj["metadata"] |= {"namespace": "default", "uid": "1", "finalizers": [HOLD]}
        obj["metadata"]["managedFields"] = [{**owner, "fieldsV1": fields}]
        await api.registry.store.put(api.fill(f"{GROUP}/widgets/default/one"), json.dumps(obj).encode(), expected=0)
    async with served(**settings) as api:
        assert (await reads_back(api, WIDGETS))["spec"] == obj["spec"]
        await can_be_deleted(api, WIDGETS)


@pytest.mark.parametrize(
    ("value", "served_as"),
    [
        ({"apiVersion": 1, "kind": "Toy"}, {"kind": "Toy"}),
        ({"kind": ["Toy"], "metadata": "toy"}, {}),
        ({"metadata": {"name": "toy", "labels": 1}}, {"metadata": {"name": "toy"}}),
    ],
)
async def test_what_a_later_schema_cannot_read_is_dropped(api, value, served_as):
    await define(api)
    await api.post(WIDGETS, widget(value=value))
    await redefine(api, served_version(struct(value={**ANYTHING, "x-kubernetes-embedded-resource": True})))
    assert (await reads_back(api, WIDGETS))["spec"]["value"] == served_as
    await api.delete(f"{WIDGETS}/one")


async def test_later_defaults_that_have_no_room_are_left_out(api):
    await define(api)
    obj = widget(parts=[{}] * 1000)
    obj["metadata"]["finalizers"] = [HOLD]
    await api.post(WIDGETS, obj)
    part = struct(note={"type": "string", "default": "x" * 4000})
    await redefine(api, served_version(struct(parts={"type": "array", "items": part})))
    assert (await reads_back(api, WIDGETS))["spec"] == obj["spec"]
    await can_be_deleted(api, WIDGETS)


async def test_an_object_of_the_largest_size_can_be_marked_as_deleted():
    async with served(controllers=("none",)) as api:
        await define(api)
        obj = widget(text="")
        obj["metadata"]["finalizers"] = [HOLD]
        await api.post(WIDGETS, obj)
        records = api.registry.find_cacher("widgets").contents.records
        await eventually(lambda: records)
        room = LARGEST_VALUE - len(next(iter(records.values())).value)
        await api.patch(f"{WIDGETS}/one", {"spec": {"text": "x" * (room + 1)}}, expect=413)
        await api.patch(f"{WIDGETS}/one", {"spec": {"text": "x" * room}})
        await can_be_deleted(api, WIDGETS)


async def test_a_namespace_that_cannot_be_decoded_stops_no_write_in_another():
    async with served(controllers=("none",)) as api:
        await api.post(CONFIGMAPS, configmap("before"))
        await api.registry.store.put("namespaces/broken", b"[", expected=0)
        await eventually(lambda: api.registry.find_cacher("namespaces").trouble)
        await api.post(CONFIGMAPS, configmap("after"))
