"""Seeded damage to valid requests. None may give a 500. FUZZ_ROUNDS makes the run longer."""

import base64
import json
import os
import random

import pytest

from tests.support.api import PATCH_TYPES, TABLE
from tests.support.objects import PODS, pod
from tests.support.widgets import DEFINITIONS, WIDGETS, define, served_version, widget

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 200))
PROTOBUF = "application/vnd.kubernetes.protobuf"
SPLINTERS = [*"{}[](),.:=!*&\\\"'/~-+eE0 \n\0é", "null", "1e999", "9" * 30, "\\ud800", "$patch", "{}", "[]", "@", "?("]
ODD_VALUES = [None, True, -1, 2**70, 1.5, "", "a", "-", "/", "replace", "delete", [], [None], [[]], {}, {"": None}]
CONTAINER = {"name": "app", "image": "a", "resources": {"limits": {"cpu": "1.5"}}, "ports": [{"containerPort": 80}]}
POD = pod("web", {"a": "b"}, containers=[CONTAINER])
PATCHES = {
    "json": [
        {"op": "copy", "from": "/spec/containers/0/name", "path": "/metadata/labels/c"},
        {"op": "test", "path": "/kind", "value": "Pod"},
    ],
    "merge": {"metadata": {"labels": {"a": None}}, "spec": {"containers": [CONTAINER]}},
    "strategic": {
        "metadata": {"$deleteFromPrimitiveList/finalizers": ["a"], "labels": {"$patch": "replace"}},
        "spec": {
            "$setElementOrder/containers": [{"name": "app"}],
            "containers": [CONTAINER],
            "$retainKeys": ["containers"],
        },
    },
    "apply": POD,
}


def scrambled(chance, text):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        splinter = chance.choice(SPLINTERS) if isinstance(text, str) else chance.randbytes(chance.randrange(3))
        text = text[:start] + splinter + text[start + chance.randrange(3) :]
    return text


def reshaped(chance, value):
    """Still JSON, with one part replaced."""
    if not isinstance(value, (dict, list)) or not value or chance.random() < 0.15:
        return chance.choice(ODD_VALUES)
    key, copy = chance.choice(list(value) if isinstance(value, dict) else range(len(value))), value.copy()
    copy[key] = reshaped(chance, value[key])
    return copy


def damaged(chance, value):
    return scrambled(chance, json.dumps(value)) if chance.random() < 0.3 else json.dumps(reshaped(chance, value))


@pytest.fixture
async def fuzz(api, request):
    """Takes a function from a source of chance to the arguments of a request."""
    await api.post(PODS, POD)

    async def run(method, path, make):
        chance, statuses = random.Random(request.node.name), set()
        for _ in range(ROUNDS):
            arguments = make(chance)
            answer = await api.http.request(method, api.fill(path), **arguments)
            assert answer.status_code < 500, (arguments, answer.text)
            statuses.add(answer.status_code)
        assert max(statuses) >= 400

    return run


def trial(media, content, **query):
    return {"headers": {"Content-Type": media}, "content": content, "params": {"dryRun": "All", **query}}


@pytest.mark.parametrize("kind", PATCHES)
async def test_patches(fuzz, kind):
    await fuzz(
        "PATCH",
        PODS + "/web",
        lambda chance: trial(PATCH_TYPES[kind], damaged(chance, PATCHES[kind]), fieldManager="a"),
    )


@pytest.mark.parametrize("media", ["application/json", "application/yaml"])
async def test_bodies(fuzz, media):
    await fuzz("POST", PODS, lambda chance: trial(media, damaged(chance, POD)))


async def test_protobuf(api, fuzz):
    encoded = (await api.http.get(api.fill(PODS + "/web"), headers={"Accept": PROTOBUF})).content
    await fuzz("PUT", PODS + "/web", lambda chance: trial(PROTOBUF, scrambled(chance, encoded)))


async def test_quantities(fuzz):
    def make(chance):
        text = json.dumps(scrambled(chance, chance.choice(["1.5Gi", "100m", "1e3"])))
        return trial("application/json", json.dumps(POD).replace('"1.5"', text))

    await fuzz("POST", PODS, make)


@pytest.mark.parametrize(
    ("name", "valid"),
    [
        ("labelSelector", "a in (b,c),!d,e>1,f=g"),
        ("fieldSelector", "metadata.name=a\\,b,spec.nodeName!="),
        ("limit", "1"),
    ],
)
async def test_queries(fuzz, name, valid):
    await fuzz("GET", PODS, lambda chance: {"params": {name: scrambled(chance, valid)}})


async def test_continue_tokens(fuzz):
    token = base64.b64encode(b'{"v":"meta.k8s.io/v1","rv":-1,"start":"web"}').decode()
    await fuzz("GET", PODS, lambda chance: {"params": {"continue": scrambled(chance, token)}})


async def test_bearer_tokens(api, fuzz):
    await api.post("/api/v1/namespaces/{ns}/serviceaccounts", {"metadata": {"name": "a"}})
    token = (await api.post("/api/v1/namespaces/{ns}/serviceaccounts/a/token", {"spec": {}}))["status"]["token"]

    def make(chance):
        return {"headers": {"Authorization": b"Bearer " + ascii(scrambled(chance, token))[1:-1].strip().encode()}}

    await fuzz("GET", PODS, make)


async def test_json_paths(api):
    await define(api)
    await api.post(WIDGETS, widget(parts=[{"name": "a", "size": 1}, {"name": "b"}, 3]))
    chance = random.Random(1)
    for _ in range(ROUNDS // 4):
        path = scrambled(
            chance, chance.choice([".spec.parts[?(@.name=='a')].size", ".spec..name", ".spec.parts[-2:3]"])
        )
        columns = [{"name": "A", "type": "string", "jsonPath": "." + path[1:]}]
        versions = [served_version(additionalPrinterColumns=columns)]
        await api.patch(DEFINITIONS + "/widgets.{ns}.example.test", {"spec": {"versions": versions}})
        assert len((await api.get(WIDGETS, headers=TABLE))["rows"]) == 1
