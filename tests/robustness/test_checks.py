"""The checks, on small histories."""

import pytest

from tests.robustness.checks import violations
from tests.robustness.history import UNKNOWN, Change, History, Operation, Stream, Version

FIRST, SECOND = Version("a", 1, "t1", "t1", "red"), Version("a", 2, "t2", "t2", "blue")
ADDED, MODIFIED, DELETED = ("ADDED", FIRST), ("MODIFIED", SECOND), ("DELETED", SECOND._replace(revision=3))


def operation(verb, began, ended, status=200, **facts):
    return Operation(verb=verb, name="a", began=began, ended=ended, status=status, **facts)


def verdicts(*seen, update=None):
    """Of a create from time 0 to 10, an update from 20 to 30 and a delete from 40 to 50, and what else was seen."""
    writes = [
        operation("create", 0, 10, token="t1", versions=[FIRST]),
        update or operation("update", 20, 30, token="t2", expected=1, versions=[SECOND]),
        operation("delete", 40, 50, expected=2),
    ]
    operations, streams = ([each for each in seen if type(each) is kind] for kind in (Operation, Stream))
    changes = [Change(1, "a", FIRST), Change(2, "a", SECOND), Change(3, "a", None)]
    return [line.partition(":")[0] for line in violations(History(writes + operations, streams, changes, 3))]


def test_a_true_history_passes():
    assert not verdicts(
        operation("get", 21, 35, versions=[FIRST]),
        operation("get", 22, 23, versions=[SECOND]),
        operation("get", 1, 2, 404),
        operation("update", 31, 32, 409, token="t3", expected=1),
        operation("patch", 11, 12, UNKNOWN, token="t4"),
        operation("list", 60, 61, revision=1, versions=[FIRST], consistent=False),
        operation("list", 31, 32, revision=2, colour="red"),
        Stream(after=0, events=[ADDED, ("BOOKMARK", 1), MODIFIED, DELETED]),
        Stream(after=1, colour="red", events=[("DELETED", FIRST._replace(revision=2)), ("BOOKMARK", 3)]),
    )


def test_a_write_with_no_answer_may_take_effect_later():
    update = operation("update", 20, 21, UNKNOWN, token="t2", expected=1)
    assert not verdicts(operation("get", 25, 26, versions=[FIRST]), update=update)


@pytest.mark.parametrize(
    ("verdict", "seen"),
    [
        ("stale read", [operation("get", 31, 32, versions=[FIRST])]),
        ("stale read", [operation("get", 21, 22, versions=[SECOND]), operation("get", 23, 24, versions=[FIRST])]),
        ("stale read", [operation("list", 31, 32, revision=1, versions=[FIRST])]),
        ("write out of order", [operation("get", 11, 12, versions=[SECOND])]),
        ("write out of order", [operation("get", 11, 12, 404)]),
        ("write out of order", [operation("create", 51, 52, 409, token="t3")]),
        ("lost write", [operation("patch", 31, 32, token="t3")]),
        ("lost write", [operation("delete", 41, 42, expected=2)]),
        ("wrong list", [operation("list", 31, 32, revision=2, versions=[FIRST])]),
        ("list at the wrong revision", [operation("list", 51, 52, revision=4)]),
        ("wrong event", [Stream(after=0, events=[ADDED, DELETED])]),
        ("wrong event", [Stream(after=0, events=[ADDED, ADDED])]),
        ("wrong event", [Stream(after=0, events=[MODIFIED, ADDED])]),
        ("early bookmark", [Stream(after=0, events=[ADDED, ("BOOKMARK", 2), MODIFIED])]),
        ("unexpected status", [operation("get", 1, 2, 500)]),
    ],
)
def test_a_false_observation_is_caught(verdict, seen):
    assert set(verdicts(*seen)) == {verdict}


@pytest.mark.parametrize(
    ("verdict", "update"),
    [
        ("write that nobody made, or that was refused", operation("update", 20, 30, 503, token="t2", expected=1)),
        ("write ignored what was there", operation("update", 20, 30, token="t2", expected=7)),
        ("write ignored what was there", operation("patch", 20, 30, token="t2")),
    ],
)
def test_a_write_that_should_not_have_happened_is_caught(verdict, update):
    assert verdicts(update=update) == [verdict]
