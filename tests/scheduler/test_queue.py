"""A change wakes only one of the parked pods that are alike. None that could be placed may be left behind."""

import itertools
import random

import pytest

from apiserver.clock import Clock
from apiserver.scheduler.framework import Change
from apiserver.scheduler.queue import SchedulingQueue
from tests.support.scheduling import HOSTNAME, REQUIRED, ZONE, manifest, plain_node, pod, term

KEYS = [("default", f"p{number}") for number in range(30)]


@pytest.fixture
def queue():
    queue = SchedulingQueue(Clock(), lambda: None)
    for key in KEYS:
        queue.add(key, 0)
        queue.park(queue.pop(), "alike", Change.POD_REMOVED)
    yield queue
    queue.stop()


def tried(queue, outcome):
    keys = []
    while key := queue.pop():
        keys.append(key)
        outcome(key)
    return keys


def test_a_pod_that_still_fits_nowhere_speaks_for_the_rest(queue):
    queue.notice(Change.POD_REMOVED)
    assert tried(queue, lambda key: queue.park(key, "alike", Change.POD_REMOVED)) == KEYS[:1]


def test_a_change_on_a_node_wakes_one_of_its_nominees_and_each_binding_another(queue):
    def nominate(key):
        queue.park(key, "nominees", Change.POD_REMOVED, "last" if key in KEYS[20:] else "first")

    queue.notice(Change.POD_REMOVED)
    tried(queue, nominate)
    queue.notice(Change.POD_REMOVED, "last")
    assert tried(queue, nominate) == [KEYS[0], KEYS[20]]
    queue.notice(Change.POD_REMOVED, "last")
    assert set(tried(queue, lambda key: nominate(key) if key in KEYS[:20] else queue.remove(key))) >= set(KEYS[20:])


@pytest.mark.parametrize("outcome", ["bound", "refused for another reason", "error"])
async def test_any_other_outcome_wakes_the_next(queue, outcome):
    outcomes = {"bound": queue.remove, "error": queue.back_off}
    queue.notice(Change.POD_REMOVED)
    assert tried(queue, outcomes.get(outcome, lambda key: queue.park(key, "other", Change.NODES))) == KEYS


def random_spec(chance):
    app, key = chance.choice("ab"), chance.choice([HOSTNAME, ZONE])
    rules = [
        {},
        {},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(app, key)]}}},
        {"affinity": {"podAffinity": {REQUIRED: [term(app, key)]}}},
        {"topologySpreadConstraints": [{**term(app, key), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
    ]
    priority = chance.choice([{}, {"priorityClassName": "high"}])
    return {"cpu": chance.choice(["500m", "1"]), **priority, **chance.choice(rules)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.apiserver(controllers="scheduler,node-lifecycle")
def test_no_parked_pod_would_be_placed_if_it_were_tried_again(apiserver, monkeypatch, seed):
    """No kubelet serves these nodes, so a victim stays until it is deleted here."""
    monkeypatch.setattr("apiserver.scheduler.queue._SMALL_GROUP", 0)
    chance = random.Random(seed)
    apiserver.apply([plain_node(name, cpu="1", **{ZONE: zone}) for name, zone in ("kx", "lx", "my")])
    apiserver.apply(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9))
    specs = [random_spec(chance) for _ in range(3)]
    numbers = itertools.count()

    def nodes_of_pods():
        apiserver.settle()
        return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in apiserver.list("pods")}

    for round_number in range(4):
        apiserver.apply([pod(f"p{next(numbers)}", chance.choice("ab"), **chance.choice(specs)) for _ in range(6)])
        for _ in range(3):
            if placed := [name for name, node in nodes_of_pods().items() if node]:
                apiserver.delete("pods", chance.choice(placed), grace_seconds=0)
        before = nodes_of_pods()
        for name in (name for name, node in before.items() if not node):
            apiserver.patch("pods", name, {"metadata": {"labels": {"tried": f"{name}-{round_number}"}}})
        assert nodes_of_pods() == before
