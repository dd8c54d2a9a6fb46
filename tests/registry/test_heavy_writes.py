"""A write's cost is bounded: by a stated limit, by an algorithm that is linear, or by leaving the event loop."""

import random
import threading
from dataclasses import replace
from itertools import product

import pytest

from apiserver.apis.core.configmaps import ConfigMaps
from apiserver.apis.shared.pod.usage import of_containers
from apiserver.auth.policy_rules import first_not_held, permit
from apiserver.meta.requests import RequestInfo
from tests.support.objects import CONFIGMAPS, PODS, configmap, pod
from tests.support.serving import served
from tests.support.widgets import DEFINITIONS, WIDGETS, define, definition, served_version, struct, widget


def listing(items):
    return {"type": "array", "items": items}


async def test_an_object_of_too_many_values_is_refused_however_it_comes(api):
    crowded = pod("crowded", containers=[{}] * 300_000)
    await api.post(PODS, pod("small"))
    refusals = [
        await api.post(PODS, crowded, expect=413),
        await api.patch(f"{PODS}/small", {"spec": crowded["spec"]}, "strategic", expect=413),
        await api.patch(f"{PODS}/crowded", crowded, "apply", fieldManager="test", expect=413),
    ]
    assert all("at most 250000 values" in refusal["message"] for refusal in refusals)


async def test_defaults_that_multiply_are_refused(api):
    await define(api, served_version(struct(parts=listing(struct(note={"type": "string", "default": "x" * 4000})))))
    assert "defaults" in (await api.post(WIDGETS, widget(parts=[{}] * 1000), expect=413))["message"]
    assert len((await api.post(WIDGETS, widget(parts=[{}] * 100)))["spec"]["parts"][99]["note"]) == 4000


async def test_a_limit_range_cannot_multiply_a_pod(api):
    limits = [{"type": "Container", "default": {f"example.test/r{index}": "1" for index in range(200)}}]
    await api.post("/api/v1/namespaces/{ns}/limitranges", {"metadata": {"name": "many"}, "spec": {"limits": limits}})
    containers = [{"name": f"c{index}", "image": "a"} for index in range(200)]
    assert "LimitRange" in (await api.post(PODS, pod("one", containers=containers), expect=413))["message"]


async def test_a_refusal_stays_short_whatever_is_wrong(api):
    refusal = await api.post(PODS, pod("one", containers=[{}] * 5000), expect=422)
    assert len(refusal["details"]["causes"]) == 500
    words = {"type": "string", "enum": [f"word{index}" for index in range(5000)]}
    await define(api, served_version({"type": "object", "additionalProperties": listing(words)}))
    refusal = await api.post(WIDGETS, widget(**{"k" * 100_000: ["other"] * 5000}), expect=422)
    assert max(len(cause["field"]) + len(cause["message"]) for cause in refusal["details"]["causes"]) < 5000


async def test_unknown_fields_under_a_long_key_are_named_briefly(api):
    await define(api, served_version({"type": "object", "additionalProperties": struct()}))
    obj = widget(**{"k" * 500_000: {f"f{index}": 1 for index in range(20_000)}})
    refusal = await api.post(WIDGETS, obj, fieldValidation="Strict", expect=400)
    assert len(refusal["message"]) < 100_000


async def test_a_definition_has_a_bounded_number_of_versions(api):
    versions = [served_version(name=f"v{number}") for number in range(1, 202)]
    refusal = await api.post(DEFINITIONS, definition(*versions), expect=422)
    assert "spec.versions: Too many" in refusal["message"]


async def test_only_a_large_object_is_checked_off_the_loop(monkeypatch):
    threads = []

    def check(obj, old=None):
        threads.append(threading.current_thread())
        return ()

    monkeypatch.setattr(ConfigMaps, "validation", replace(ConfigMaps.validation, check=check, check_update=check))
    async with served(controllers=("none",)) as api:
        await api.post(CONFIGMAPS, configmap("small", text="x"))
        await api.post(CONFIGMAPS, configmap("large", text="x" * 100_000))
        await api.patch(f"{CONFIGMAPS}/large", {"data": {"more": "x"}})
    assert [thread is threading.current_thread() for thread in threads] == [True, False, False]


def any_rule(chance):
    def some(*values):
        return chance.sample(values, chance.randint(1, len(values) - 1))

    if chance.random() < 0.2:
        return {"verbs": some("get", "list", "*"), "nonResourceURLs": some("/a", "/a/b", "/a/*", "/b", "*")}
    rule = {"verbs": some("get", "list", "*"), "apiGroups": some("", "apps", "*")}
    rule["resources"] = some("pods", "pods/scale", "*/scale", "*")
    return {**rule, "resourceNames": some("a", "b", "*")} if chance.random() < 0.4 else rule


def requests_granted_by(rule):
    for verb, path in product(rule["verbs"], rule.get("nonResourceURLs", ())):
        yield RequestInfo(verb=verb, path=path)
    names = rule.get("resourceNames", ["any other"])
    for verb, group, full, name in product(rule["verbs"], rule.get("apiGroups", ()), rule.get("resources", ()), names):
        resource, _, subresource = full.partition("/")
        yield RequestInfo(verb=verb, path="", group=group, resource=resource, subresource=subresource, name=name)


@pytest.mark.parametrize("seed", range(3))
def test_comparing_roles_agrees_with_trying_every_request(seed):
    chance = random.Random(seed)
    verdicts = set()
    for _ in range(300):
        held = [any_rule(chance) for _ in range(chance.randrange(8))]
        granted = any_rule(chance)
        is_held = all(permit(held, request) for request in requests_granted_by(granted))
        assert is_held == (not first_not_held(held, [granted])), (held, granted)
        verdicts.add(is_held)
    assert verdicts == {True, False}


def test_an_init_container_runs_beside_the_sidecars_before_it():
    def container(restarts=False, **requests):
        return {"name": "c", "resources": {"requests": requests}, **({"restartPolicy": "Always"} if restarts else {})}

    first = [container(True, cpu="1", memory="1"), container(cpu="5"), container(True, cpu="2"), container(memory="9")]
    needed = of_containers({"initContainers": first, "containers": [container(cpu="1", memory="1")]}, "requests")
    assert {name: str(amount) for name, amount in needed.items()} == {"cpu": "6", "memory": "10"}
