"""The ranking and the tallies are short cuts. They must give what judging every node from scratch gives."""

import random
from collections import Counter

import pytest

from apiserver.meta.selectors import from_object
from apiserver.scheduler.cycle import Cycle
from apiserver.scheduler.framework import Candidate
from apiserver.scheduler.plugins import resources, topology_spread
from apiserver.scheduler.plugins.node_rules import NodeAffinity, TaintToleration
from apiserver.scheduler.plugins.pod_affinity import InterPodAffinity
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.snapshot import Snapshot
from tests.support.scheduling import HOSTNAME, PREFERRED, REQUIRED, ZONE, among, plain_node, pod, term

APPS = ("a", "b", "c")
KEYS = (HOSTNAME, ZONE, "rack")


class SameApp:
    def selector(self, info):
        return from_object({"matchLabels": info.labels})


def cycle_for(info, snapshot):
    plugins = [TaintToleration(info), NodeAffinity(info), resources.NodeResourcesFit(info)]
    plugins += topology_spread.plugins_for(info, snapshot, SameApp())
    affinity = InterPodAffinity(info, snapshot)
    return Cycle(info, snapshot, [*plugins, affinity] if affinity.counted else plugins)


def info_of(name, app, cpu="100m", **spec):
    made = pod(name, app, cpu, **spec)
    made["metadata"]["namespace"] = "default"
    return PodInfo({**made, "status": {}})


def random_node(chance, name):
    labels = {ZONE: chance.choice("xyz")}
    if chance.random() < 0.8:
        labels["rack"] = str(chance.randrange(12))
    taints = [{"key": "t", "effect": chance.choice(["NoSchedule", "PreferNoSchedule"])}]
    return {**plain_node(name, chance.choice("24"), **labels), "spec": {"taints": taints * (chance.random() < 0.2)}}


def random_spec(chance):
    def any_term():
        return term(chance.choice(APPS), chance.choice(KEYS))

    def constraint():
        when = chance.choice(["DoNotSchedule", "ScheduleAnyway"])
        return {**any_term(), "maxSkew": 1, "whenUnsatisfiable": when, "nodeTaintsPolicy": "Honor"}

    side = chance.choice(["podAffinity", "podAntiAffinity"])
    features = [
        {"topologySpreadConstraints": [constraint(), constraint()]},
        {"nodeSelector": {ZONE: "x"}},
        {"affinity": {side: {REQUIRED: [any_term()]}}},
        {"affinity": {side: {PREFERRED: [{"weight": 7, "podAffinityTerm": any_term()}]}}},
        {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 5, "preference": among(ZONE, "y")}]}}},
    ]
    spec = {"app": chance.choice(APPS), "cpu": chance.choice(["100m", "700m"])}
    for feature in chance.sample(features, chance.randrange(3)):
        spec |= feature
    return spec


def from_scratch(info, snapshot):
    fresh = Snapshot(lambda _: {})
    for node in snapshot.nodes.values():
        fresh.set_node(node.name, node.node)
        for other in node.pods.values():
            fresh.add_pod(other, node.name)
    cycle = cycle_for(info, fresh)
    verdicts = {node: cycle.filter(node) for node in fresh.nodes.values()}
    feasible = [Candidate(node, 1) for node, rejection in verdicts.items() if not rejection]
    if not feasible:
        return Counter(verdicts.values())
    totals = Counter({node: resources.score(info, node) for node, _ in feasible})
    for plugin in cycle.plugins:
        for (node, _), score in zip(feasible, plugin.scores(feasible), strict=True):
            totals[node] += plugin.weight * score
    return min(totals, key=lambda node: (-totals[node], len(node.pods), node.order)).name


@pytest.mark.parametrize("seed", range(12))
def test_the_choice_is_that_of_judging_every_node(seed):
    chance = random.Random(seed)
    snapshot = Snapshot(lambda _: {})
    names = [f"n{number}" for number in range(25)]
    for name in names:
        snapshot.set_node(name, random_node(chance, name))
    specs = [random_spec(chance) for _ in range(5)]
    placed = []
    for number in range(70):
        if chance.random() < 0.05:
            name = chance.choice(names)
            snapshot.set_node(name, chance.choice([None, random_node(chance, name)]))
        if placed and chance.random() < 0.25:
            snapshot.remove_pod(placed.pop(chance.randrange(len(placed))))
        info = info_of(f"p{number}", **chance.choice(specs))
        cycle = cycle_for(info, snapshot)
        node = cycle.choose()
        assert (node.name if node else cycle.rejections) == from_scratch(info, snapshot)
        if node:
            snapshot.add_pod(info, node.name)
            placed.append(info.key)


STRICT = {**term("a"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}


@pytest.mark.parametrize(
    ("app_of", "spec"),
    [
        (lambda _: "a", {}),
        (lambda _: "a", {"topologySpreadConstraints": [STRICT]}),
        (lambda _: "a", {"affinity": {"podAntiAffinity": {REQUIRED: [term("a")]}}}),
        (lambda number: f"app-{number // 3}", {}),
    ],
    ids=["one workload", "spread", "anti-affinity", "many workloads"],
)
def test_a_pod_costs_a_few_looks_however_many_nodes_there_are(monkeypatch, app_of, spec):
    looks = []
    monkeypatch.setattr(TaintToleration, "filter", lambda _, node: looks.append(node))
    snapshot = Snapshot(lambda _: {})
    size = 400
    for number in range(size):
        snapshot.set_node(f"n{number}", {**plain_node(f"n{number}", **{ZONE: str(number % 3)}), "spec": {}})
    for number in range(size):
        info = info_of(f"p{number}", app_of(number), **spec)
        snapshot.add_pod(info, cycle_for(info, snapshot).choose().name)
    assert len(looks) < 12 * size
