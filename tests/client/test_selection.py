"""The index of selectors finds what trying every selector would, and tries few."""

import random

from apiserver.cacher.informer import FeedIndex
from apiserver.client.selection import by_selector, selecting, selector_of
from apiserver.meta.selectors import matches_labels
from apiserver.supervisor import Supervisor


def indexed(selectors):
    """The owners, their index, and the list of those that have been read through it."""
    owners = [{"kind": "Job", "metadata": {"namespace": "a"}, "spec": {"selector": each}} for each in selectors]
    read = []
    index = FeedIndex(by_selector, lambda key: read.append(key) or owners[key], Supervisor())
    for number, owner in enumerate(owners):
        index.update(number, owner)
    return owners, index, read


def pod(labels):
    return {"metadata": {"namespace": "a", "labels": labels}}


def test_it_agrees_with_trying_every_selector():
    chance = random.Random(1)
    values = ["", "x", "y"]

    def labels(most):
        return {key: chance.choice(values) for key in chance.sample("abcd", chance.randint(0, most))}

    def term():
        operator = chance.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        listed = chance.sample(values, chance.randint(1, 3)) if "In" in operator else []
        return {"key": chance.choice("abcd"), "operator": operator, "values": listed}

    selectors = [
        {"matchLabels": labels(2), "matchExpressions": [term() for _ in range(chance.randint(0, 3))]}
        for _ in range(200)
    ]
    owners, index, _ = indexed(selectors)
    for found in (labels(4) for _ in range(100)):
        expected = [owner for owner in owners if matches_labels(selector_of(owner), found)]
        assert sorted(map(id, selecting(index, pod(found)))) == sorted(map(id, expected))


def test_apps_that_share_labels_are_not_tried():
    labels = [{"instance": "shop", "name": f"app-{number}", "tier": "web"} for number in range(100)]
    owners, index, read = indexed({"matchLabels": each} for each in labels)
    assert selecting(index, pod({**labels[7], "more": "x"})) == [owners[7]]
    assert read == [7]
