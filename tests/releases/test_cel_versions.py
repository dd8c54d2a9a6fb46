"""A new expression may use only the CEL libraries of the server's version."""

import pytest

from apiserver.cel import EvaluationError
from apiserver.cel.programs import Environment
from tests.support.serving import served

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SINCE = {"[1].all(i, v, i < v)": 33, "isSemver('1.0.0')": 34, "[2, 1].sort() == [1, 2]": 35}


def policy(expression):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}
    return {"metadata": {"name": "a"}, "spec": spec}


def definition(expression):
    schema = {"type": "object", "x-kubernetes-validations": [{"rule": expression}]}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": "a.test", "scope": "Cluster", "names": {"plural": "bs", "kind": "B"}, "versions": [version]}
    return {"metadata": {"name": "bs.a.test"}, "spec": spec}


async def test_servers_of_one_process_each_judge_by_their_own_version():
    for minor in (35, 32, 34, 33):
        async with served(kubernetes_version=f"1.{minor}") as api:
            for expression, since in SINCE.items():
                code = 201 if minor >= since else 422
                await api.post(POLICIES, policy(expression), dryRun="All", expect=code)
                await api.post(DEFINITIONS, definition(expression), dryRun="All", expect=code)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("lists.range(3)", [0, 1, 2]),
        ("[1, 2, 3].slice(1, 3)", [2, 3]),
        ("[[1], [2, 3]].flatten()", [1, 2, 3]),
        ("[[[1]], [[2]]].flatten(2)", [1, 2]),
        ("[1, 2].reverse()", [2, 1]),
        ("[1, 2, 1].distinct()", [1, 2]),
        ("['b', 'a'].sort()", ["a", "b"]),
        ("['bb', 'a', 'ccc'].sortBy(text, -size(text))", ["ccc", "bb", "a"]),
    ],
)
def test_the_functions_of_lists(expression, value):
    program = Environment({}).compile(expression)
    program.vet()
    assert program.evaluate({}) == value


@pytest.mark.parametrize("expression", ["[1].slice(0, 2)", "[[1]].flatten(-1)", "[dyn(1), dyn('a')].sort()"])
def test_what_they_refuse(expression):
    with pytest.raises(EvaluationError):
        Environment({}).compile(expression).evaluate({})
