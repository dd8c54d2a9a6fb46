"""The ranking and the tallies are short cuts. They must give what judging every node from scratch gives."""

import random
from collections import Counter

import pytest

from apiserver.meta.selectors import from_object
from apiserver.scheduler.cycle import Cycle
from apiserver.scheduler.framework import Candidate, Plugin, Rejection
from apiserver.scheduler.plugins import resources, topology_spread
from apiserver.scheduler.plugins.node_rules import NodeAffinity, TaintToleration
from apiserver.scheduler.plugins.pod_affinity import InterPodAffinity
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.preemption import Plan, Preemption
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


def test_a_plugin_is_asked_afresh_unless_it_sets_a_signature():
    closed = {"n0"}

    class OpeningHours(Plugin):
        def filter(self, node):
            return Rejection(("closed",)) if node.name in closed else None

    snapshot = Snapshot(lambda _: {})
    snapshot.set_node("n0", {**plain_node("n0"), "spec": {}})
    assert Cycle(info_of("p", "a"), snapshot, [OpeningHours()]).choose() is None
    closed.clear()
    assert Cycle(info_of("p", "a"), snapshot, [OpeningHours()]).choose().name == "n0"


def test_pods_are_alike_unless_a_term_tells_their_labels_apart():
    snapshot = Snapshot(lambda _: {})
    snapshot.set_node("n0", {**plain_node("n0"), "spec": {}})
    apart = {"podAntiAffinity": {REQUIRED: [term("a")]}}
    snapshot.add_pod(info_of("placed", "z", affinity=apart), "n0")
    a, b, c = (cycle_for(info_of(app, app, affinity=apart), snapshot).likeness for app in APPS)
    assert a != b == c


class Budgets:
    def index(self, function):
        return self

    def keys(self, value):
        return ()

    def objects(self, value):
        return []


def full_cluster(chance, size, **spec):
    snapshot = Snapshot(lambda _: {})
    for number in range(size):
        name = f"n{number}"
        snapshot.set_node(name, {**plain_node(name, **{ZONE: chance.choice("xyz"), "rack": name}), "spec": {}})
        for position in range(4):
            low = info_of(f"{name}-{position}", chance.choice(APPS), "1", priority=chance.randrange(3), **spec)
            snapshot.add_pod(low, name)
    return snapshot


async def plan_for(preemption, info, snapshot):
    cycle = cycle_for(info, snapshot)
    return None if cycle.choose() else await preemption.find_plan(cycle, "")


@pytest.mark.parametrize("seed", range(12))
async def test_remembered_trials_give_the_plan_of_trying_every_node(seed):
    chance = random.Random(seed)
    snapshot = full_cluster(chance, 8)
    preemption = Preemption(snapshot, Budgets())
    specs = [{**random_spec(chance), "cpu": "1500m", "priority": 9} for _ in range(2)]
    for number in range(16):
        info = info_of(f"p{number}", **chance.choice(specs))
        plan = await plan_for(preemption, info, snapshot)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(snapshot, "derived", lambda key, derive: derive())
            assert plan == await plan_for(preemption, info, snapshot)
        if isinstance(plan, Plan):
            for victim in plan.victims:
                snapshot.remove_pod(victim.key)
            snapshot.add_pod(info, plan.node.name)


@pytest.mark.parametrize("spec", [{}, {"affinity": {"podAntiAffinity": {REQUIRED: [term("high")]}}}])
async def test_a_preemptor_costs_a_few_trials_however_many_nodes_there_are(monkeypatch, spec):
    size = 150
    snapshot = full_cluster(random.Random(0), size)
    trials = []
    without = snapshot.without
    monkeypatch.setattr(snapshot, "without", lambda pods, node: trials.append(node) or without(pods, node))
    preemption = Preemption(snapshot, Budgets())
    for number in range(size):
        info = info_of(f"p{number}", "high", "1", priority=9, **spec)
        plan = await plan_for(preemption, info, snapshot)
        snapshot.remove_pod(plan.victims[0].key)
        snapshot.add_pod(info, plan.node.name)
    assert len(trials) < 4 * size
