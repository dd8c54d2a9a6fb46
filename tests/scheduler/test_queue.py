"""A change wakes only one of the parked pods that are alike. None that could be placed may be left behind."""

import pytest

from apiserver.clock import Clock
from apiserver.scheduler.framework import Change
from apiserver.scheduler.queue import SchedulingQueue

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


def test_a_nominee_is_woken_by_a_change_on_its_node(queue):
    def nominate(key):
        queue.park(key, "nominees", Change.POD_REMOVED, f"node-of-{key[1]}")

    queue.notice(Change.POD_REMOVED)
    tried(queue, nominate)
    queue.notice(Change.POD_REMOVED, "node-of-p20")
    assert tried(queue, nominate) == [KEYS[0], KEYS[20]]


@pytest.mark.parametrize("outcome", ["bound", "refused for another reason", "error"])
async def test_any_other_outcome_wakes_the_next(queue, outcome):
    outcomes = {"bound": queue.remove, "error": queue.back_off}
    queue.notice(Change.POD_REMOVED)
    assert tried(queue, outcomes.get(outcome, lambda key: queue.park(key, "other", Change.NODES))) == KEYS
