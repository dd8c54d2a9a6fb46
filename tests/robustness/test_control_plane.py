"""Short runs of the control plane under faults, and proof that each invariant fails on a server with a bug."""

import asyncio
import random

import pytest

from tests.robustness.churn import FLAGS, churning
from tests.robustness.control_plane import run_control_plane
from tests.robustness.deployment import deployed
from tests.robustness.invariants import Judge
from tests.support.waiting import eventually

BUGS = {
    "forced_deletion": {"two pods of one ordinal"},
    "early_count": {"completion counted twice"},
    "forgotten_addresses": {
        "pod address given out twice",
        "cluster IP given out twice",
        "node port given out twice",
        "load balancer address given out twice",
    },
    "uncharged_write": {"quota exceeded"},
    "mistaken_owner": {"collected while its owner lives"},
}


@pytest.mark.parametrize(
    ("store", "faults"),
    [
        ("data-dir", ["kill_server", "storage_down", "kill_server"]),
        ("etcd", ["freeze_controllers", "lose_controllers_answers", "kill_controllers"]),
    ],
    ids=["data-dir", "etcd"],
)
async def test_the_invariants_hold_and_the_work_gets_done(tmp_path, store, faults):
    violations, counts = await run_control_plane(tmp_path, store, 1, faults=faults, calm_steps=15)
    assert violations == []
    assert counts["judged: pods of StatefulSets"]


async def test_each_invariant_catches_a_planted_bug(tmp_path):
    """One server has all the bugs, and the users go on until each has shown."""
    judge = Judge()
    missing = set().union(*BUGS.values())
    async with deployed(tmp_path, "memory", *FLAGS, bugs=BUGS) as deployment, churning(deployment, random.Random(1)):
        witness = deployment.witness("")

        async def all_have_shown():
            await asyncio.sleep(0.2)
            await witness.catch_up()
            judge.follow(witness.writes)
            missing.difference_update(line.partition(":")[0] for line in judge.violations)
            return not missing

        try:
            await eventually(all_have_shown, 120)
        finally:
            print("Never caught:", missing)
