"""Through random writes, pauses, resumes and compactions, reads and watches agree with a plain model."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from apiserver.cacher import contents, history
from apiserver.cacher.fallback import list_from_storage
from tests.support.objects import CONFIGMAPS, configmap, version

NAMES = st.sampled_from("abcde")
TIERS = st.sampled_from(["web", "db"])
SELECTED = st.none() | TIERS
END = "z-end"


class Histories(RuleBasedStateMachine):
    """The model is a list of states: each a revision, and a dict from name to tier and version."""

    start = None

    def __init__(self):
        super().__init__()
        self.runner, self.stack = asyncio.Runner(), AsyncExitStack()
        self.run = self.runner.run
        self.api = self.run(self.stack.enter_async_context(type(self).start()))
        self.states = [(int(version(self.run(self.api.get(CONFIGMAPS)))), {})]
        self.watches = []
        self.compacted = 0

    @rule(name=NAMES, tier=TIERS)
    def write(self, name, tier):
        present = self.states[-1][1]
        body = configmap(name, {"tier": tier}, step=str(len(self.states)))
        answer = self.run(
            self.api.put(f"{CONFIGMAPS}/{name}", body) if name in present else self.api.post(CONFIGMAPS, body)
        )
        self.states.append((int(version(answer)), {**present, name: (tier, int(version(answer)))}))

    @precondition(lambda self: self.states[-1][1])
    @rule(data=st.data())
    def delete(self, data):
        present = dict(self.states[-1][1])
        del present[name := data.draw(st.sampled_from(sorted(present)))]
        self.run(self.api.delete(f"{CONFIGMAPS}/{name}"))
        self.states.append((self.api.cacher.last_written, present))

    @rule(action=st.sampled_from(["pause", "resume"]))
    def move(self, action):
        self.run(self.api.post(f"/debug/cachers/configmaps/{action}", None))

    @rule(data=st.data())
    def compact(self, data):
        revision = self.states[data.draw(st.integers(0, len(self.states) - 1))][0]
        if revision > self.compacted:
            self.run(self.api.store.compact(revision))
            self.compacted = revision

    @rule(data=st.data(), tier=SELECTED)
    def watch(self, data, tier):
        first = data.draw(st.integers(0, len(self.states) - 1))
        opening = self.api.watch(CONFIGMAPS, resourceVersion=self.states[first][0], **selector(tier))
        self.watches.append((self.run(opening), first, tier))

    @rule(data=st.data(), tier=SELECTED, limit=st.integers(1, 3))
    def read_the_past_in_pages(self, data, tier, limit):
        revision, state = self.states[data.draw(st.integers(0, len(self.states) - 1))]
        query, found = {"resourceVersion": revision}, []
        while query:
            expected_status = 410 if revision < self.compacted else 200
            page = self.run(self.api.get(CONFIGMAPS, limit=limit, expect=expected_status, **query, **selector(tier)))
            if expected_status == 410:
                return
            found += brief(page["items"])
            query = {"continue_": token} if (token := page["metadata"].get("continue")) else None
        assert found == selected(state, tier)

    @invariant()
    def cache_storage_and_model_list_the_same(self):
        cacher, collection = self.api.cacher, self.api.server.registry.find("configmaps")
        stored = self.run(list_from_storage(cacher.store, cacher.decode, collection.selection(self.api.ns)))
        served = self.run(self.api.get(CONFIGMAPS))["items"]
        assert (
            brief(served) == brief(record.decode() for record in stored.records) == selected(self.states[-1][1], None)
        )

    def teardown(self):
        try:
            for tier in ("web", "db"):
                self.write(f"{END}-{tier}", tier)
            for watch in self.watches:
                self.run(self.check_watch(*watch))
        finally:
            self.run(self.stack.aclose())
            self.runner.close()

    async def check_watch(self, events, first, tier):
        for (_, before), (revision, after) in zip(self.states[first:], self.states[first + 1 :], strict=False):
            old, new = dict(selected(before, tier)), dict(selected(after, tier))
            for name in {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}:
                event = await events.next()
                if event["type"] == "ERROR":
                    assert event["object"]["code"] == 410
                    assert self.states[first][0] < max(self.compacted + 1, self.api.cacher.horizon), "expired early"
                    assert await events.next() is None
                    return
                expected = "DELETED" if name not in new else "MODIFIED" if name in old else "ADDED"
                assert (event["type"], *brief([event["object"]])) == (expected, (name, revision))


def selector(tier):
    return {"labelSelector": f"tier={tier}"} if tier else {}


def selected(state, tier):
    return sorted((name, revision) for name, (its_tier, revision) in state.items() if tier in (None, its_tier))


def brief(objects):
    return [(obj["metadata"]["name"], int(version(obj))) for obj in objects]


@pytest.mark.slow
def test_reads_and_watches_agree_with_the_model(start, monkeypatch):
    # Small enough that a short run uses the indexes and outlives the cache's history.
    monkeypatch.setattr(contents, "INDEXED_FROM", 1)
    monkeypatch.setattr(history, "KEPT_BYTES", 6000)
    monkeypatch.setattr(Histories, "start", start)
    quick = settings(
        max_examples=20,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Histories, settings=quick)
