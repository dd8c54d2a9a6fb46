import copy

import pytest

from apiserver.catalog.builtin import schema_named
from apiserver.patch import PatchError, TooCostlyError
from apiserver.patch.strategic import strategic_patch

ORDER = "$setElementOrder/env"


def patched(type_name, target, patch):
    untouched = copy.deepcopy(patch)
    result = strategic_patch(target, patch, schema_named(type_name))
    assert patch == untouched
    return result


def env(text):
    """`A=1 B -C` sets A, names B and deletes C."""
    items = []
    for word in text.split():
        name, _, value = word.lstrip("-").partition("=")
        items.append(
            {"name": name} | ({"value": value} if value else {}) | ({"$patch": "delete"} if word[0] == "-" else {})
        )
    return items


@pytest.mark.parametrize(
    ("stored", "patch", "order", "result"),
    [
        ("A=1 B=1", "B=2", None, "A=1 B=2"),
        ("A=1 B=1", "C=1", None, "C=1 A=1 B=1"),
        ("A=1 B=1 C=1", "C A", None, "B=1 C=1 A=1"),
        ("A=1 B=1", "C=1", "A B C", "A=1 B=1 C=1"),
        ("A=1 X=1 B=1", "", "B A", "X=1 B=1 A=1"),
        ("A=1 B=1 A=2", "-A", None, "B=1"),
        # Items that share a key come together, and only the first is patched.
        ("A=1 B=1 A=2", "C=1", None, "C=1 A=1 A=2 B=1"),
        ("A=1 B=1 A=2", "A=3", None, "A=3 A=2 B=1"),
        ("A=1 B=1", "A=2 B=2 A=3", "A B A", "A=3 B=2"),
        ("", "A=1 A=2", None, "A=2"),
        # A new item takes the room of a deleted one, behind those that the client does not know.
        ("A=1 X=1", "B=1 -A", "B", "X=1 B=1"),
    ],
)
def test_lists_merge_by_key(stored, patch, order, result):
    directives = {ORDER: env(order)} if order else {}
    assert patched("core.v1.Container", {"env": env(stored)}, {"env": env(patch), **directives}) == {"env": env(result)}


@pytest.mark.parametrize(
    "patch",
    [
        {"env": env("B A"), ORDER: env("A B")},
        {"env": env("A A"), ORDER: env("A B")},
        {"env": None, ORDER: env("A")},
        {ORDER: "A"},
        {"env": [{"value": "1"}]},
        {"env": [{"name": ["A"]}]},
        {"env": [{"name": "A", "$patch": "merge"}]},
        {"$patch": "other"},
        {"$retainKeys": ["env"], "image": "a"},
    ],
)
def test_patch_is_refused(patch):
    with pytest.raises(PatchError):
        patched("core.v1.Container", {"env": env("A B")}, patch)


def test_a_list_is_replaced_if_it_does_not_merge_or_if_the_patch_says_so():
    stored = {"args": ["a"], "env": env("A")}
    patch = {"args": ["b"], "env": [*env("B"), {"$patch": "replace"}]}
    assert patched("core.v1.Container", stored, patch) == {"args": ["b"], "env": env("B")}


def test_lists_of_scalars_merge_by_value():
    patch = {"finalizers": ["c", "b"], "$deleteFromPrimitiveList/finalizers": ["a"]}
    assert patched("meta.v1.ObjectMeta", {"finalizers": ["a", "b"]}, patch) == {"finalizers": ["c", "b"]}


def test_retain_keys_clears_the_rest():
    stored = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}
    patch = {"$retainKeys": ["type"], "type": "Recreate"}
    assert patched("apps.v1.DeploymentStrategy", stored, patch) == {"type": "Recreate"}


def test_what_has_nothing_to_merge_into_loses_its_nulls_and_deletions():
    patch = {"env": env("A -B"), "resources": {"limits": None}, "lifecycle": {"$patch": "delete"}}
    assert patched("core.v1.Container", {}, patch) == {"env": env("A"), "resources": {}}


def test_a_merge_key_may_repeat_until_the_work_multiplies():
    def repeat(times):
        stored = {"containers": [{"name": "app", "env": [{"name": f"E{n}"} for n in range(3000)]}]}
        return patched("core.v1.PodSpec", stored, {"containers": [{"name": "app", "env": []}] * times})

    assert len(repeat(5)["containers"][0]["env"]) == 3000
    with pytest.raises(TooCostlyError):
        repeat(3000)
