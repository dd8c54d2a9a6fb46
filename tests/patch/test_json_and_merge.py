import pytest

from apiserver.patch import PatchError, TooCostlyError
from apiserver.patch.json_patch import json_patch
from apiserver.patch.merge import merge_patch


def op(name, path, *value, source=None):
    return {"op": name, "path": path, **({"value": value[0]} if value else {}), **({"from": source} if source else {})}


def document():
    return {"list": [1, 2, 3], "map": {"a/b": 1, "c~d": True}}


@pytest.mark.parametrize(
    ("operation", "changed"),
    [
        (op("add", "/list/-", 4), {"list": [1, 2, 3, 4]}),
        (op("add", "/list/0", 0), {"list": [0, 1, 2, 3]}),
        (op("add", "/list/-1", 4), {"list": [1, 2, 3, 4]}),
        (op("remove", "/list/-1"), {"list": [1, 2]}),
        (op("remove", "/map/a~1b"), {"map": {"c~d": True}}),
        (op("replace", "/list/1", None), {"list": [1, None, 3]}),
        (op("replace", "/new", 1), {"new": 1}),
        (op("move", "/list/0", source="/list/2"), {"list": [3, 1, 2]}),
        (op("copy", "/new", source="/map/c~0d"), {"new": True}),
        (op("test", "/absent", None), {}),
        (op("test", "/map", {"c~d": True, "a/b": 1}), {}),
    ],
)
def test_operation(operation, changed):
    assert json_patch(document(), [operation]) == document() | changed


@pytest.mark.parametrize(
    "operation",
    [
        op("add", "/list/4", 0),
        op("add", "/absent/a", 0),
        op("add", "/list/0/a", 0),
        op("add", "list", 0),
        op("remove", "/absent"),
        op("remove", "/list/one"),
        op("move", "/map/inner", source="/map"),
        op("test", "/map/c~0d", 1),
        op("merge", "/map", {}),
        {},
    ],
)
def test_operation_is_refused(operation):
    with pytest.raises(PatchError):
        json_patch(document(), [operation])


def test_a_copy_is_independent_and_the_operations_stay_as_they_were():
    operations = [op("add", "/a", []), op("copy", "/b", source="/a"), op("add", "/a/-", 1)]
    assert json_patch({}, operations) == {"a": [1], "b": []}
    assert operations[0]["value"] == []


def test_copies_that_double_the_document_are_refused():
    with pytest.raises(PatchError, match="copies"):
        json_patch({"a": ["x" * 1000]}, [op("copy", "/a/-", source="/a")] * 40)


def test_moves_that_bury_the_document_are_refused():
    bury = [op("add", "/b", {}), op("move", "/b/a", source="/a"), op("move", "/a", source="/b")]
    with pytest.raises(PatchError, match="nests"):
        json_patch({"a": {}}, bury * 3000)


def test_shifting_a_long_list_over_and_over_is_refused():
    with pytest.raises(TooCostlyError):
        json_patch({"a": [0] * 500_000}, [op("remove", "/a/0")] * 10_000)


@pytest.mark.parametrize(
    ("target", "patch", "result"),
    [
        ({"a": 1, "b": 2}, {"a": None, "c": 3}, {"b": 2, "c": 3}),
        ({"a": {"b": 1}}, {"a": {"c": 2}}, {"a": {"b": 1, "c": 2}}),
        ({"a": {"b": 1}}, {"a": {"b": None}}, {"a": {}}),
        ({"a": [1, 2]}, {"a": [3]}, {"a": [3]}),
        ({"a": 1}, {"a": {"b": None, "c": 1}}, {"a": {"c": 1}}),
        ({"a": [1]}, {"a": [{"b": None}, None]}, {"a": [{}, None]}),
        ({"a": {}}, {"a": [{"b": None}]}, {"a": [{"b": None}]}),
        ({"a": None}, {"b": 1}, {"a": None, "b": 1}),
    ],
)
def test_merge_patch(target, patch, result):
    assert merge_patch(target, patch) == result
