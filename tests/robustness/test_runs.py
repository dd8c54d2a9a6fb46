"""Short runs, and proof that a run fails on a server with a bug."""

import pytest

from tests.robustness.deployment import STORES, deployed
from tests.robustness.faults import OF_PROCESSES, OTHERS
from tests.robustness.kills import run_kills
from tests.robustness.run import run_seed


@pytest.mark.parametrize("store", STORES)
async def test_no_fault_costs_a_client_anything(tmp_path, store):
    async with deployed(tmp_path, store) as deployment:
        faults = OF_PROCESSES[store] + OTHERS[store]
        violations, counts = await run_seed(deployment, 1, faults=faults, calm_operations=100)
    assert violations == []
    assert all(counts[what] for what in ("write: succeeded", "get: succeeded", "list: succeeded", "watch: events"))


@pytest.mark.parametrize(
    ("bug", "verdict"), [("stale_read", "stale read"), ("dropped_event", "wrong event"), ("lost_write", "lost write")]
)
async def test_a_planted_bug_is_caught(tmp_path, bug, verdict):
    async with deployed(tmp_path, "etcd", servers=1, members=1, bugs=[bug]) as deployment:
        violations, _ = await run_seed(deployment, 1, faults=["delay_links"], calm_operations=400)
    assert verdict in {line.partition(":")[0] for line in violations}


async def test_killing_a_data_dir_server_loses_nothing(tmp_path):
    violations, counts = await run_kills(tmp_path, 3)
    assert violations == []
    assert counts["writes acknowledged"] >= 3
