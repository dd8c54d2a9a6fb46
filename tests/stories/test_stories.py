"""The comparison itself. Playing the stories needs a whole real cluster, and is `make stories`."""

import copy

import pytest

from tests.stories import corpus
from tests.stories.comparing import differences
from tests.stories.marks import Mark, Sighting, marks_of
from tests.stories.playing import play
from tests.stories.recordings import Recordings
from tests.stories.story import Step


def test_the_seed_decides_the_stories():
    assert corpus.stories(1, 24) == corpus.stories(1, 60)[:24]
    assert [story.manifest for story in corpus.stories(1, 24)] != [story.manifest for story in corpus.stories(2, 24)]


@pytest.mark.apiserver(controllers="none")
def test_every_story_begins_with_a_valid_object(apiserver):
    for story in corpus.stories(1, 60):
        apiserver.apply({**story.manifest, "metadata": {"name": story.name}})
    assert len(apiserver.list("pods")) == 25


def run_of(*states):
    """Each state is its object's kind and uid, and what happened to it."""
    return {Mark(1, "state", state): Sighting(revision, *state.split(" ", 2)) for revision, state in enumerate(states)}


RUNNING, READY, DELETED = "Pod a Running", "Pod a is ready", "Pod a is being deleted"


@pytest.mark.parametrize(
    ("real", "ours", "found"),
    [
        ([[RUNNING, READY]] * 2, [RUNNING, READY], []),
        ([[RUNNING, READY]] * 2, [READY], [f"lacks {RUNNING}"]),
        ([[RUNNING, READY], [READY]], [READY], []),
        ([[RUNNING]] * 2, [RUNNING, READY], [f"adds {READY}"]),
        ([[RUNNING, READY]] * 2, [READY, RUNNING], [f"has {READY} before {RUNNING}"]),
        ([[RUNNING, READY], [READY, RUNNING]], [READY, RUNNING], []),
        ([[DELETED, "Job j Suspended"]] * 2, ["Job j Suspended", DELETED], [f"has Job j Suspended before {DELETED}"]),
        ([[READY, "Pod b exists"]] * 2, ["Pod b exists", READY], [f"has Pod b exists before {READY}"]),
        ([["Pod a exists", "Pod b exists"]] * 2, ["Pod b exists", "Pod a exists"], []),
    ],
)
def test_only_what_real_runs_share_is_demanded(real, ours, found):
    assert [each.text for each in differences([run_of(*run) for run in real], run_of(*ours))] == found


@pytest.mark.apiserver(nodes=1, controllers="all")
async def test_two_runs_agree_and_another_policy_does_not(apiserver, tmp_path):
    story = next(story for story in corpus.stories(1, 60) if story.kind == "StatefulSet")
    story.manifest["spec"] |= {"replicas": 2, "podManagementPolicy": "OrderedReady"}
    ordered = story._replace(steps=[Step("create", None, 1), Step("approve_one", None, 1)])
    parallel = copy.deepcopy(ordered)
    parallel.manifest["spec"]["podManagementPolicy"] = "Parallel"
    recordings = Recordings(tmp_path)
    await play(apiserver.kubeconfig, [ordered, ordered, parallel], 3, recordings.add)
    first, second, other = (marks_of(ordered, each) for each in (*recordings.of(ordered), *recordings.of(parallel)))
    assert not differences([first], second)
    assert (1, "adds Pod-v1-1 exists") in differences([first, second], other)
