"""One seed of the control plane: users keep it busy while it restarts or changes leader, and its history is judged."""

import asyncio
import random
import time
from collections import Counter

from tests.robustness.churn import FLAGS, churning
from tests.robustness.deployment import deployed
from tests.robustness.faults import OF_CONTROLLERS, Faults
from tests.robustness.invariants import Judge
from tests.robustness.run import Outcome
from tests.robustness.witness import PATIENCE_SECONDS

FAULTS_IN_A_SEED = 10
# The users' steps between two faults.
CALM_STEPS = 40


async def run_control_plane(folder, store, seed, *, faults=None, calm_steps=CALM_STEPS):
    """`faults` names those to inject, in place of the seed's own. On etcd there are two servers."""
    rng = random.Random(seed)
    counts = Counter()
    judge = Judge()
    async with deployed(folder, store, *FLAGS, members=1) as deployment:
        witness = deployment.witness("")
        injector = Faults(deployment, witness, random.Random(rng.random()))
        async with churning(deployment, rng) as churn:
            for name in faults or rng.choices(OF_CONTROLLERS[store], k=FAULTS_IN_A_SEED):
                await churn.go_on(calm_steps)
                await getattr(injector, name)()
                counts[f"fault: {name.replace('_', ' ')}"] += 1
            await churn.go_on(calm_steps)
        stuck = [f"stuck: {line}" for line in await _work_left(witness, judge)]
        return Outcome(judge.violations + stuck + deployment.tracebacks(), counts + judge.counts)


async def _work_left(witness, judge):
    """A control plane that did nothing would break no invariant, so it must also finish its work."""
    deadline = time.monotonic() + 2 * PATIENCE_SECONDS
    while True:
        await witness.catch_up()
        judge.follow(witness.writes)
        left = judge.unfinished_work()
        if not left or time.monotonic() > deadline:
            return left
        await asyncio.sleep(0.2)
