"""Random simulated pods end alike, however time is cut into steps, and whether or not the server starts anew."""

import random
from types import SimpleNamespace

import pytest

from apiserver.catalog.release import release_for
from apiserver.config import Config
from apiserver.machines.scripts import Script, ScriptData
from apiserver.machines.state import Machines
from apiserver.node.runtimes.simulated.pod import SimulatedRuntime
from apiserver.node.status import pod_status, take_snapshot
from apiserver.node.worker import PodWorker
from apiserver.supervisor import Supervisor
from tests.node.support import container, pod

START = 1_700_000_000
SECONDS = 12_000
RELEASE = release_for(Config())
OWN_POLICIES = [
    *[{}] * 3,
    {"restartPolicy": "OnFailure"},
    {"restartPolicy": "Never", "restartPolicyRules": [{"action": "Restart", "exitCodes": {"operator": "NotIn"}}]},
]
BEHAVIORS = ["run", "succeed", "succeed", "crash", "crash", "unready"]


class Life:
    def __init__(self, seed, *, slow_starts):
        choose = random.Random(seed).choice
        self.now = START
        machines = Machines(("127.0.0.1", 0))
        init = [container(f"i{n}", **choose([{}, {"restartPolicy": "Always"}])) for n in range(choose([0, 1, 2]))]
        regular = [container(f"c{n}", **choose(OWN_POLICIES)) for n in range(choose([1, 2, 3]))]
        for each in init + regular:
            data = ScriptData(
                container=each["name"],
                behavior=choose(BEHAVIORS if each in regular else [None, None, "crash"]),
                run_seconds=choose([0, 7, 700, 9001]),
                start_seconds=choose([0, 13, 400]) if slow_starts else 0,
                stop_seconds=choose([0, 11, 100]) if slow_starts else 0,
            )
            machines.add_script(Script(data))
        spec = {"restartPolicy": choose(["Always", "OnFailure", "Never"]), "initContainers": init, "nodeName": "n"}
        made = pod("p", *regular, **spec, **choose([{}, {"activeDeadlineSeconds": 10_007}]))
        made["metadata"].update(namespace="default", uid="1")
        clock = SimpleNamespace(now=lambda: self.now)
        self.runtime = SimulatedRuntime(machines)
        self.owner = SimpleNamespace(
            context=SimpleNamespace(clock=clock, machines=machines, supervisor=Supervisor(), release=RELEASE),
            sources=SimpleNamespace(missing_pull_secrets=lambda pod: []),
            rejection=lambda pod: None,
        )
        self.start({**made, "status": {"podIP": "10.0.0.2"}})

    def start(self, made):
        self.worker = PodWorker(made, self.owner, self.runtime, {})
        self.worker.start()

    def status_after(self, seconds):
        self.now += seconds
        with self.worker.changing() as machine:
            pass
        return pod_status(machine.pod, take_snapshot(machine, START, RELEASE))

    def start_anew(self):
        self.start({**self.worker.pod, "status": self.status_after(0)})


@pytest.mark.parametrize("first_seed", [0, 100])
def test_one_jump_ends_as_many_steps_do(first_seed):
    for seed in range(first_seed, first_seed + 100):
        stepping = Life(seed, slow_starts=True)
        for _ in range(SECONDS // 200):
            stepped = stepping.status_after(200)
        assert Life(seed, slow_starts=True).status_after(SECONDS) == stepped, seed


@pytest.mark.parametrize("moment", [5, 900, 9500])
def test_a_pod_that_is_resumed_from_its_status_ends_as_it_would_have(moment):
    for seed in range(100):
        resumed = Life(seed, slow_starts=False)
        resumed.status_after(moment)
        resumed.start_anew()
        assert resumed.status_after(SECONDS - moment) == Life(seed, slow_starts=False).status_after(SECONDS), seed
