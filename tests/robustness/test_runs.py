"""Short runs, and proof that a run fails on a server with a bug."""

import pytest

from tests.robustness.deployment import deployed
from tests.robustness.faults import OF_PROCESSES, OTHERS
from tests.robustness.kills import run_kills
from tests.robustness.run import run_seed


async def test_no_fault_costs_a_client_anything(tmp_path):
    async with deployed(tmp_path) as deployment:
        violations, counts = await run_seed(deployment, 1, faults=OF_PROCESSES + OTHERS)
    assert violations == []
    assert all(counts[what] for what in ("write: succeeded", "get: succeeded", "list: succeeded", "watch: events"))


@pytest.mark.parametrize(
    ("bug", "verdict"), [("stale-read", "stale read"), ("dropped-event", "wrong event"), ("lost-write", "lost write")]
)
async def test_a_planted_bug_is_caught(tmp_path, bug, verdict):
    async with deployed(tmp_path, servers=1, module=("tests.robustness.planted", bug)) as deployment:
        violations, _ = await run_seed(deployment, 1, faults=["delay_links"])
    assert verdict in {line.partition(":")[0] for line in violations}


async def test_killing_a_data_dir_server_loses_nothing(tmp_path):
    violations, counts = await run_kills(tmp_path, 3)
    assert violations == []
    assert counts["writes acknowledged"] >= 3
