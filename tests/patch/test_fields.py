"""Field sets, and server-side apply's work on values."""

import random

import pytest

from apiserver.catalog.custom import compile_schema
from apiserver.patch import PatchError, fieldsets, managers, pruning
from apiserver.patch.apply import claims, merge
from apiserver.patch.changes import compare
from apiserver.patch.layout import layout_of
from tests.support.widgets import ANYTHING, struct

TEXT = {"type": "string"}
PORTS = {
    "type": "array",
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["name"],
    "items": struct(name=TEXT, note=TEXT),
}
TAGS = {"type": "array", "x-kubernetes-list-type": "set", "items": TEXT}
SCHEMA = struct(
    ports=PORTS, tags=TAGS, args={"type": "array", "items": TEXT}, sync=struct(a=TEXT, b=TEXT), any=ANYTHING
)
LAYOUT = layout_of(compile_schema(SCHEMA))


def paths(fields):
    return set(fieldsets.paths(fields))


def random_set(source, depth=3):
    fields = {}
    for step in source.sample(["f:a", "f:b", "f:c"], source.randint(1, 3)):
        fields[step] = random_set(source, depth - 1) if depth and source.random() < 0.6 else {}
        if fields[step] and source.random() < 0.5:
            fields[step]["."] = {}
    return fields


def test_operations_on_field_sets_are_those_on_their_paths():
    source = random.Random(1)
    for _ in range(300):
        first, second, third = (random_set(source) for _ in range(3))
        one, two = paths(first), paths(second)
        assert paths(fieldsets.union(first, second)) == one | two
        assert paths(fieldsets.difference(first, second)) == one - two
        assert paths(fieldsets.intersection(first, second)) == one & two
        assert fieldsets.union_of([first, second, third]) == fieldsets.union(fieldsets.union(first, second), third)
        assert (paths(first), paths(second)) == (one, two)


@pytest.mark.parametrize(
    ("config", "claimed"),
    [
        ({"sync": {"a": "1"}}, {".sync.a"}),
        ({"sync": {}, "ports": None, "tags": []}, {".sync", ".ports"}),
        ({"args": ["a"], "tags": ["a"]}, {".args", '.tags[="a"]'}),
        ({"ports": [{"name": "a"}]}, {'.ports[name="a"]', '.ports[name="a"].name'}),
        ({"any": {"a": {"b": [1]}}}, {".any.a", ".any.a.b"}),
    ],
)
def test_claims(config, claimed):
    assert paths(claims(LAYOUT, config)) == claimed


@pytest.mark.parametrize(
    "config", [{"ports": [{"name": "a"}] * 2}, {"ports": [{}]}, {"ports": [None]}, {"tags": [None]}]
)
def test_items_must_be_told_apart(config):
    with pytest.raises(PatchError, match=r"^\.(ports|tags): "):
        claims(LAYOUT, config)


def test_items_must_be_told_apart_within_an_atomic_list_too():
    layout = layout_of(compile_schema(struct(rules={"type": "array", "items": struct(tags=TAGS)})))
    with pytest.raises(PatchError, match=r"^\.rules\[1\]\.tags: duplicate entries"):
        claims(layout, {"rules": [{"tags": ["a"]}, {"tags": ["a", "a"]}]})


@pytest.mark.parametrize(
    ("live", "config", "merged"),
    [("abc", "d", "abcd"), ("abx", "ban", "bxan"), ("xay", "na", "xnay"), ("aba", "a", "ab")],
)
def test_order_of_a_merged_list(live, config, merged):
    assert merge(LAYOUT, {"tags": list(live)}, {"tags": list(config)}) == {"tags": list(merged)}


def applied(live, last, config, others=None):
    """`last`, `config` and `others` are configurations."""
    merged = merge(LAYOUT, live, config)
    last_fields = claims(LAYOUT, last)
    owned = fieldsets.union(claims(LAYOUT, config), claims(LAYOUT, others or {}))
    pruned = pruning.with_owned(LAYOUT, merged, pruning.without_last(LAYOUT, merged, last_fields), owned)
    return pruning.finish(LAYOUT, merged, pruned, last_fields)


@pytest.mark.parametrize(
    ("config", "others", "left"),
    [
        ({}, {}, {}),
        ({"sync": {}}, {}, {"sync": None}),
        ({"sync": None, "tags": None}, {}, {"sync": None, "tags": None}),
        ({"sync": None}, {"sync": {"a": "1"}}, {"sync": {"a": "1"}}),
        ({"tags": []}, {}, {}),
        ({}, {"tags": ["a"]}, {"tags": ["a"]}),
    ],
)
def test_what_is_left_when_the_last_field_goes(config, others, left):
    live = {"sync": {"a": "1"}, "tags": ["a"]}
    assert applied({"metadata": {}, **live}, live, config, others) == {"metadata": {}, **left}


def test_an_item_goes_whole_and_what_nobody_owns_stays():
    live = {
        "metadata": {},
        "ports": [{"name": "a", "note": "default"}, {"name": "b"}],
        "sync": {"a": "1", "b": "default"},
    }
    last = {"ports": [{"name": "a"}, {"name": "b"}], "sync": {"a": "1"}}
    left = applied(live, last, {"ports": [{"name": "b"}], "sync": {}})
    assert left == {"metadata": {}, "ports": [{"name": "b"}], "sync": {"b": "default"}}


@pytest.mark.parametrize(
    ("old", "new", "changed", "removed"),
    [
        ({}, {"sync": {"a": "1"}}, {".sync", ".sync.a"}, set()),
        ({"sync": {"a": "1"}}, {"sync": None}, set(), {".sync.a"}),
        ({"sync": {}}, {"sync": None}, {".sync"}, set()),
        ({"tags": ["a", "b"]}, {"tags": ["b", "a"]}, set(), set()),
        ({"any": {"a": {"b": 1}}}, {"any": {"a": "text"}}, {".any.a"}, {".any.a.b"}),
        ({"any": {"a": [1], "b": [1]}}, {"any": {"a": [True], "b": [1.0]}}, {".any.a"}, set()),
    ],
)
def test_changes(old, new, changed, removed):
    assert tuple(map(paths, compare(LAYOUT, old, new))) == (changed, removed)


def test_a_change_is_found_at_any_depth():
    def nested(value):
        for _ in range(50):
            value = {"a": value, "same": [1]}
        return {"any": value}

    changed, removed = compare(LAYOUT, nested(1), nested(2))
    assert (paths(changed), removed) == ({".any" + ".a" * 50}, {})


def test_the_owner_of_a_part_owns_what_became_atomic():
    fields = {"f:args": {'v:"a"': {}}, "f:sync": {"f:a": {}}}
    assert managers.fitted(LAYOUT, fields) == {"f:args": {}, "f:sync": {"f:a": {}}}


def test_a_refusal_does_not_repeat_a_long_name_without_end():
    entry = managers.Manager("alice", "Apply", "v1").entry({}, None)
    fields = {"f:" + "x" * 50_000: {f"f:{number}": {} for number in range(10_000)}}
    assert len(str(managers.conflict([(entry, fields)]))) < 1_000_000
